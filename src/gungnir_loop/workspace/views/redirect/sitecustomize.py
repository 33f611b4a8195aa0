"""Points an editable install at the copy of the workspace, in an environment outside it.

It loads in every Python that starts in a copy, which may be as old as Python 3.7.
"""

from __future__ import annotations

import importlib
import os
import sys

_HERE = os.path.dirname(__file__)
_OLD, _NEW = os.environ.get("GUNGNIR_COPY_OF", ""), os.environ.get("GUNGNIR_COPY", "")


def _moved(path: str) -> str:
    return _NEW + path[len(_OLD) :] if (path + os.sep).startswith(_OLD + os.sep) else path


def _lines_of_path_files(folder: str) -> list[str]:
    """Return the lines of the folder's `.pth` files, up to the first that cannot be read."""
    lines = []
    try:
        for name in sorted(each for each in os.listdir(folder) if each.endswith(".pth")):
            with open(os.path.join(folder, name), "rb") as stream:
                lines += os.fsdecode(stream.read()).splitlines()
    except OSError:
        pass
    return lines


def _redirect() -> None:
    """Point Python's import paths and editable installs at the view, not the user's folder."""
    sys.path[:] = map(_moved, sys.path)
    # Python has passed over the folders that the sandbox hides.
    for folder in [each for each in sys.path if each.endswith(("site-packages", "dist-packages"))]:
        for line in _lines_of_path_files(folder):
            if _moved(line) != line and _moved(line) not in sys.path:
                sys.path.append(_moved(line))
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # by setuptools
            _redirect_values(getattr(module, "MAPPING", {}))
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(_moved, folders)
        elif name == "editables.redirector":  # by Hatch or PDM
            _redirect_values(module.RedirectingFinder._redirections)


def _redirect_values(paths: dict[str, str]) -> None:
    paths.update({name: _moved(path) for name, path in paths.items()})


def _load_the_one_we_hide() -> None:
    ours = sys.modules.pop("sitecustomize")
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    try:
        importlib.import_module("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


if _OLD and _NEW:
    _redirect()
_load_the_one_we_hide()
