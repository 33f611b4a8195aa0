"""Makes and removes host profiles that run our driver, with no Node or pnpm."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.files import write_atomically
from gungnir_loop.home import require_writable
from gungnir_loop.host.locations import BUNDLES, PATCHES

DEFAULT_PROFILE = "gungnir-loop"
RUN_PROFILE = "gungnir-run"
TEMPLATES = {
    "headless": "@deepseek-ai/dsh-headless",
    "acp": "@deepseek-ai/dsh-acp-app",
    "sdk": "@deepseek-ai/dsh-sdk-app",
    "web": "@deepseek-ai/dsh-web-app",
}
_HOST_PACKAGE = "deepseek-harness-runtime-bin"
_DRIVER_PACKAGE = "dsh-gungnir-loop"
_BASE = "@deepseek-ai/dsh-base"
_HOST_OWNED = {*TEMPLATES, "sdk-minimal", "desktop", "plugin", "node_modules"}
# The host skips a bundle that it finds incompatible. The stock row is therefore disabled by a
# bundle of its own that fits every host, and that refuses to start without the driver.
_PACKAGES = {
    "dsh-gungnir-swap": ("gungnir-swap", "disable-stock.yml"),
    _DRIVER_PACKAGE: ("gungnir-loop", "insert-gungnir.yml"),
}
_RECORD = "gungnir.json"
_RECORD_FORMAT = 1
_USER_LAYER = "cordis.patch.yml"
_EMPTY_LAYER = b"# Your own patches for this profile. `gungnir install` leaves them alone.\n[]\n"


def profile_folder(home: Path, name: str) -> Path:
    """Return the folder of a profile. Raises `UsageError` for a name that is no plain one."""
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise UsageError(f"{name!r} is no profile name; use letters, digits, '.', '_' and '-'")
    return home / "profiles" / name


def install(
    home: Path,
    name: str = DEFAULT_PROFILE,
    template: str | None = None,
    host_version: str | None = None,
) -> Path:
    """Make or refresh a profile. With no template it keeps its own, or a new one is headless.

    The profile accepts the supported host, and `host_version` too until it is next installed.
    """
    folder = _own_folder(home, name)
    manifest = _read_json(folder / "package.json")
    record = _read_json(folder / _RECORD) or {"format": _RECORD_FORMAT, "created": not manifest}
    manifest = manifest or {"name": f"dsh-profile-{name}", "private": True}
    profile = manifest.setdefault("dsh", {}).setdefault("profile", {})
    bundles = profile.get("bundles") or [_BASE, TEMPLATES["headless"]]
    if template is not None:
        others = [bundle for bundle in bundles if bundle not in (_BASE, *TEMPLATES.values())]
        bundles = [_BASE, TEMPLATES[template], *others]
    profile["bundles"] = bundles + [package for package in _PACKAGES if package not in bundles]

    for package, (source, patch) in _PACKAGES.items():
        root = BUNDLES / source
        files = {f.relative_to(root): f.read_bytes() for f in root.rglob("*") if f.is_file()}
        files[Path(_USER_LAYER)] = (PATCHES / patch).read_bytes()
        if package == _DRIVER_PACKAGE and host_version not in (None, supported_host()):
            engines = {"dsh": f"{supported_host()} || {host_version}"}
            files[Path("package.json")] = _to_json(
                _read_json(root / "package.json") | {"engines": engines}
            )
        # `dsh plugin add` runs pnpm, which rebuilds node_modules from these `file:` sources.
        for target in (folder / "gungnir" / package, folder / "node_modules" / package):
            _mirror(target, files)
        manifest.setdefault("dependencies", {})[package] = f"file:./gungnir/{package}"
    _write_if_changed(folder / _RECORD, _to_json(record | {"python": sys.executable}))
    if not (folder / _USER_LAYER).exists():
        write_atomically(folder / _USER_LAYER, _EMPTY_LAYER)
    _write_if_changed(folder / "package.json", _to_json(manifest))
    return folder


def complete_web(folder: Path) -> list[str]:
    """Add the packages that the web page lacks, and return their names. It may call npm."""
    from gungnir_loop.host import web_page

    added, record = web_page.add_missing_packages(folder), _read_json(folder / _RECORD)
    _write_if_changed(
        folder / _RECORD, _to_json(record | {"added": sorted({*record.get("added", ()), *added})})
    )
    return added


def install_run_profile(home: Path) -> str:
    """Make or refresh this installation's own profile for `gungnir run`, and return its name.

    A profile names one Python, so installations that share a home must not share one. Sessions
    belong to the home and resume under any.
    """
    require_writable(profile_folder(home, RUN_PROFILE).parent)
    installation = hashlib.sha256(os.fsencode(f"{sys.executable}\0{BUNDLES}")).hexdigest()[:8]
    name = f"{RUN_PROFILE}-{installation}"
    folder, shared = profile_folder(home, name), profile_folder(home, RUN_PROFILE)
    if shared.is_dir() and not folder.exists():  # it may hold the user's patches and plugins
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            copy = shutil.copytree(shared, Path(scratch, name), symlinks=True)
            with contextlib.suppress(OSError):  # another run was first
                copy.rename(folder)
    install(home, name, "headless")
    return name


def is_as_installed(home: Path, name: str) -> bool:
    """Tell whether the user has added no patch and no plugin to a profile."""
    folder = profile_folder(home, name)
    manifest = _read_json(folder / "package.json")
    packages = {*manifest["dsh"]["profile"]["bundles"], *manifest["dependencies"]}
    is_plain = packages <= {_BASE, *TEMPLATES.values(), *_PACKAGES}
    return is_plain and (folder / _USER_LAYER).read_bytes() == _EMPTY_LAYER


def uninstall(home: Path, name: str = DEFAULT_PROFILE) -> bool:
    """Undo `install`. True if the profile is gone, False if the user's own parts keep it."""
    folder = _own_folder(home, name)
    manifest = _read_json(folder / "package.json")
    profile = manifest.get("dsh", {}).get("profile", {})
    if not _PACKAGES.keys() & profile.get("bundles", []):
        raise UsageError(f"Gungnir is not installed in profile {name!r} of {home}")
    record = _read_json(folder / _RECORD)
    created, packages = record.get("created", False), [*_PACKAGES, *record.get("added", ())]
    profile["bundles"] = [bundle for bundle in profile["bundles"] if bundle not in _PACKAGES]
    for package in _PACKAGES:
        manifest.get("dependencies", {}).pop(package, None)
    write_atomically(folder / "package.json", _to_json(manifest))
    for ours in ("gungnir", *(f"node_modules/{package}" for package in packages)):
        shutil.rmtree(folder / ours, ignore_errors=True)
    (folder / _RECORD).unlink(missing_ok=True)

    plain = set(profile["bundles"]) <= {_BASE, *TEMPLATES.values()}
    if created and plain and not manifest.get("dependencies") and not _holds_user_files(folder):
        shutil.rmtree(folder)
        return True
    return False


def supported_host() -> str:
    """Return the version of the host that this release pins."""
    return str(_read_json(BUNDLES / "gungnir-loop" / "package.json")["engines"]["dsh"])


def other_accepted_hosts(home: Path, name: str) -> list[str]:
    """Return the versions beside the supported one that an installed profile accepts."""
    package = _own_folder(home, name) / "node_modules" / _DRIVER_PACKAGE
    with contextlib.suppress(KeyError, UsageError):  # Installing mends a damaged bundle.
        return str(_read_json(package / "package.json")["engines"]["dsh"]).split(" || ")[1:]
    return []


def require_supported_host() -> None:
    """Raise unless the installed host is the pinned one: another may not boot far enough to say."""
    from importlib_metadata import version

    found, wanted = version(_HOST_PACKAGE), re.sub(r"-(\w+)\.", r"\1", supported_host())
    if found != wanted:
        raise GungnirError(
            f"the installed host is {found}, and this release needs {wanted}; "
            f"run: pip install {_HOST_PACKAGE}=={wanted}"
        )


def template_of(home: Path, name: str) -> str | None:
    """Return the host's app that a profile runs, such as `headless`."""
    manifest = _read_json(profile_folder(home, name) / "package.json")
    bundles = manifest.get("dsh", {}).get("profile", {}).get("bundles", [])
    return next((template for template, app in TEMPLATES.items() if app in bundles), None)


def _own_folder(home: Path, name: str) -> Path:
    """Return the folder of a profile, unless its name is one of the host's own."""
    if name.lower() in _HOST_OWNED:
        raise UsageError(f"the name {name!r} belongs to the host; choose another with --profile")
    return profile_folder(home, name)


def _holds_user_files(folder: Path) -> bool:
    generated = {folder / "package.json", folder / "cordis.yml"}
    return any(
        file != folder / _USER_LAYER or file.read_bytes() != _EMPTY_LAYER
        for file in folder.rglob("*")
        if file.is_file() and file not in generated
    )


def _read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if the file is missing.

    Raise `UsageError` if the file holds anything but a JSON object.
    """
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UsageError(f"{path} is not JSON ({error}); mend or delete it") from error
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold a JSON object; mend or delete it")
    return content


def _to_json(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()


def _mirror(target: Path, sources: dict[Path, bytes]) -> None:
    """Make `target` hold these files, and none that an older bundle left."""
    for name, content in sources.items():
        _write_if_changed(target / name, content)
    wanted = {*sources, *(parent for name in sources for parent in name.parents)}
    for path in list(target.rglob("[!.]*")):  # a hidden file is another run's draft
        if path.relative_to(target) in wanted:
            continue
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _write_if_changed(path: Path, content: bytes) -> None:
    """Write a file unless it is equal already, since another host may be booting from it."""
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)
