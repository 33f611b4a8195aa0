"""Loads in every Python that a test command starts, and waits for a test runner's import.

The files of this folder run in the project's interpreter, which may be as old as Python 3.7.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_HERE = os.path.dirname(__file__)
_VARIABLES = {name: text for name, text in os.environ.items() if name.startswith("GUNGNIR_TEST_")}


def _attach_to_pytest(_: Any) -> None:
    if "GUNGNIR_TEST_REPORTS" in os.environ:
        plugins = [os.environ.get("PYTEST_PLUGINS"), "gungnir_pytest"]
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, plugins))


def _attach_to_unittest(unittest: Any) -> None:
    importlib.import_module("gungnir_unittest").attach(unittest)


def _follow_tox(_: Any) -> None:
    """Pass our variables on to the commands of tox, which gives them a clean environment."""
    popen: Any = importlib.import_module("subprocess").Popen
    start = popen.__init__

    def start_with_us(self: Any, *args: Any, **options: Any) -> None:
        env = options.get("env")
        if env:
            path = os.pathsep.join(filter(None, [_HERE, env.get("PYTHONPATH")]))
            ours = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
            options["env"] = {**env, **_VARIABLES, **ours}
        start(self, *args, **options)

    popen.__init__ = start_with_us


class _ImportWatcher:
    def __init__(self) -> None:
        self.awaited = {
            "_pytest.config": _attach_to_pytest,
            "unittest": _attach_to_unittest,
            "tox": _follow_tox,
        }

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        """Find an awaited module, and have its callback run once the module has loaded.

        It returns None for any other module, which leaves that to the usual finders.
        """
        if name not in self.awaited:
            return None
        then = self.awaited.pop(name)  # or the search would come back here
        spec = importlib.util.find_spec(name)
        self.awaited[name] = then  # `python -m` searches once before it imports
        if spec and spec.loader:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_join(module: Any) -> None:
                load(module)
                if self.awaited.pop(module.__name__, None):
                    then(module)

            loader.exec_module = load_and_join
        return spec


def _load_shadowed_sitecustomize() -> None:
    """Import the `sitecustomize` that ours hides, and move our folder to the path's end."""
    path, ours = sys.path[:], sys.modules.pop("sitecustomize")
    sys.path[:] = [entry for entry in path if entry != _HERE]
    try:
        importlib.import_module("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours
    finally:
        sys.path.append(_HERE)


def _drop_the_fallback() -> None:
    """Remove the options that are meant for a pytest which does not load this file."""
    fallback = os.environ.pop("GUNGNIR_PYTEST_FALLBACK", "")
    if fallback:
        others = os.environ.pop("PYTEST_ADDOPTS", "").replace(fallback, "").strip()
        os.environ.update({"PYTEST_ADDOPTS": others} if others else {})


def _exit_if_a_skipped_checker() -> None:
    """Ask the script that a narrowed run has for each linter whether to pass over this program."""
    program, *words = getattr(sys, "orig_argv", [])[1:] or ["-"]  # Python has it since 3.10.
    if program == "-m" and words:
        name = words.pop(0)
        program = next(filter(os.path.exists, (name, f"{name}.py")), sys.executable)
    else:
        name = os.path.basename(program)
    decide = os.path.join(os.path.dirname(_HERE), "checkers", name)
    if os.path.isfile(decide):
        command = ["bash", decide, os.path.abspath(program), *words]
        if importlib.import_module("subprocess").call(command) == 0:
            os._exit(0)


_drop_the_fallback()
if _VARIABLES.get("GUNGNIR_TEST_REPORTS"):
    _exit_if_a_skipped_checker()
    sys.meta_path.insert(0, _ImportWatcher())
_load_shadowed_sitecustomize()
