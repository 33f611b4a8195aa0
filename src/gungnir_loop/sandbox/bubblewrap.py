"""The `bwrap` program: finding it, trying it, and the arguments that the host gives it."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gungnir_loop.text import one_line

READ_ONLY = (
    *("--ro-bind", "/", "/", "--dev", "/dev"),
    *("--unshare-pid", "--proc", "/proc", "--die-with-parent"),
)
FAILURE_SIGNATURE = "bwrap: "
_PROBE_SECONDS = 30
_MISSING = "bwrap is not on PATH"
_INSTALLERS = {
    "debian": "apt-get install bubblewrap",
    "ubuntu": "apt-get install bubblewrap",
    "fedora": "dnf install bubblewrap",
    "rhel": "dnf install bubblewrap",
    "suse": "zypper install bubblewrap",
    "arch": "pacman -S bubblewrap",
    "alpine": "apk add bubblewrap",
    "gentoo": "emerge sys-apps/bubblewrap",
    "void": "xbps-install bubblewrap",
}
_SWITCHES = (  # a kernel setting, the value that forbids user namespaces, and one that allows them
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)


def workspace_write(root: Path) -> list[str]:
    return [*READ_ONLY, "--tmpfs", "/tmp", "--bind", str(root), str(root)]


def find_program(name: str, env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> str | None:
    """It will run unconfined, so a folder on PATH that commands can write is passed over."""
    for folder in map(Path, os.get_exec_path(env)):
        found = shutil.which(name, path=folder) if folder.is_absolute() else None
        if found is None:
            continue
        program = Path(found).resolve()
        places = (program, folder, folder.resolve())
        if not any(place.is_relative_to(path) for place in places for path in untrusted):
            return str(program)
    return None


@functools.cache
def trouble_with(program: str | None) -> str | None:
    """Why it cannot confine a command on this machine."""
    if program is None:
        return _MISSING
    try:
        tried = subprocess.run(
            [program, *READ_ONLY, "--", "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd="/",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (tried.stderr.strip() or f"{program} failed") if tried.returncode else None


def cure(trouble: str | None) -> str:
    """What makes it work on this machine, as a sentence with no full stop."""
    if sys.platform != "linux":
        return "Only Linux has bubblewrap"
    if trouble != _MISSING:
        return allowing_namespaces()
    import platform

    try:
        return installing(platform.freedesktop_os_release())
    except OSError:
        return installing({})


def installing(os_release: Mapping[str, str]) -> str:
    kin = [os_release.get("ID", ""), *os_release.get("ID_LIKE", "").split()]
    for command in filter(None, map(_INSTALLERS.get, kin)):
        return f"Install it with `{'sudo ' * bool(os.geteuid())}{command}`"
    return "Install your distribution's package bubblewrap"


def allowing_namespaces(settings: Path = Path("/proc/sys")) -> str:
    if sys.platform != "linux":
        return "Only Linux has user namespaces"
    for name, forbidding, allowing in _SWITCHES:
        file = settings.joinpath(*name.split("."))
        if os.access(file, os.R_OK) and file.read_text().strip() == forbidding:
            return f"Allow user namespaces with `sudo sysctl -w {name}={allowing}`"
    return "Allow user namespaces, which a container's settings often forbid"


def advice(env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> str | None:
    """Why it cannot be used, and the cure. None if it can."""
    trouble = trouble_with(find_program("bwrap", env, untrusted))
    return trouble and f"bubblewrap cannot be used ({one_line(trouble, 200)}). {cure(trouble)}"
