"""Installs test plugins where a sidecar finds them, since it ignores PYTHONPATH."""

import json
import site
import sysconfig
import textwrap
import venv
from pathlib import Path

from gungnir_loop.hookspecs import GROUP
from gungnir_loop.host import profiles


def python_with(folder, **plugins):
    """An interpreter with all that this one has, and these plugins.

    Each keyword names an entry point and its module, and gives the source or the file that has it.
    Run the command line with `host.run([python, "-P", "-m", "gungnir_loop", ...])`.
    """
    venv.create(folder, symlinks=True, with_pip=False)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    # `addsitedir`, not a bare path, so that the .pth file of an editable install is followed.
    lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
    (packages / "outer.pth").write_text("".join(lines), encoding="utf-8")
    for name, source in plugins.items():
        put_plugin(packages, name, source)
    return str(folder / "bin" / "python")


def put_plugin(packages, name, source):
    """As an installer would leave it in that folder."""
    text = source.read_text("utf-8") if isinstance(source, Path) else textwrap.dedent(source)
    (packages / f"{name}.py").write_text(text, encoding="utf-8")
    info = packages / f"{name}-1.0.dist-info"
    info.mkdir(exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{GROUP}]\n{name} = {name}\n")


def use_python(host, python, template="headless"):
    """Make the host's profile for that template start its sidecar with this interpreter."""
    record = profiles.profile_folder(host.home, host.profile(template)) / "gungnir.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"python": str(python)}))


def install_plugins(host, template="headless", **plugins):
    """Both of the above. Returns the interpreter."""
    python = python_with(host.root / "python", **plugins)
    use_python(host, python, template)
    return python
