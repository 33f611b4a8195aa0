"""The programs that confine a command: bubblewrap, or else our stand-in for Landlock or Seatbelt.

Both take bubblewrap's arguments. Each is chosen by trying it.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.files import find_program
from gungnir_loop.text import one_line

READ_ONLY = (
    *("--ro-bind", "/", "/", "--dev", "/dev"),
    *("--unshare-pid", "--proc", "/proc", "--die-with-parent"),
)
FAILURE_SIGNATURES = ("bwrap: ", "gungnir sandbox: ", "sandbox-exec: ")
_PROBE_SECONDS = 30
_MISSING = "bwrap is not on PATH"
# It starts outside the sandbox, so it takes nothing from the environment or from site-packages.
_STAND_IN = (
    *(sys.executable, "-I", "-S", "-c"),
    f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); "
    "from gungnir_loop.sandbox.path_sandbox import main; main()",
)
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


class Backend(NamedTuple):
    name: str
    command: tuple[str, ...]

    @property
    def has_mounts(self) -> bool:
        return self.command != _STAND_IN


def find_backend(env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> Backend | None:
    """Return the best one that works on this machine."""
    return next((each for each in _candidates(env, untrusted) if not _trouble(each.command)), None)


def why_no_backend(env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> str | None:
    """Say why commands cannot be confined, with the cures and no full stop. None if they can."""
    if find_backend(env, untrusted):
        return None
    troubles = [str(_trouble(each.command)) for each in _candidates(env, untrusted)]
    cure = "Run"
    if sys.platform == "linux":
        is_missing = find_program("bwrap", env, untrusted) is None
        troubles = [_MISSING, *troubles] if is_missing else troubles
        cure = f"{install_advice(_os_release()) if is_missing else allowing_namespaces()}; or run"
    return (
        f"commands cannot be confined on this machine ({'; '.join(troubles)}). "
        f"{cure} them unconfined, with --no-sandbox, which keeps your files in views"
    )


def workspace_write(root: Path) -> list[str]:
    """Return the arguments that the host gives bubblewrap in its usual mode."""
    return [*READ_ONLY, "--tmpfs", "/tmp", "--bind", str(root), str(root)]


def _candidates(env: Mapping[str, str], untrusted: Sequence[Path]) -> list[Backend]:
    stand_in = Backend("Seatbelt" if sys.platform == "darwin" else "Landlock", _STAND_IN)
    bwrap = find_program("bwrap", env, untrusted)
    return [Backend("bubblewrap", (bwrap,)), stand_in] if bwrap else [stand_in]


@functools.cache
def _trouble(command: tuple[str, ...]) -> str | None:
    """Try a backend, and say why it cannot confine a command."""
    try:
        tried = subprocess.run(
            [*command, *READ_ONLY, "--", "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            cwd="/",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return one_line(str(error), 200)
    complaint = tried.stderr.strip().removeprefix("gungnir sandbox: ") or f"{command[0]} failed"
    return one_line(complaint, 200) if tried.returncode else None


def _os_release() -> Mapping[str, str]:
    import platform  # seldom needed

    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def install_advice(os_release: Mapping[str, str]) -> str:
    """Say how to install bubblewrap on this distribution."""
    sudo = "sudo " if os.geteuid() else ""
    kin = [os_release.get("ID", ""), *os_release.get("ID_LIKE", "").split()]
    for command in filter(None, map(_INSTALLERS.get, kin)):
        return f"Install it with `{sudo}{command}`"
    return "Install your distribution's package bubblewrap"


def allowing_namespaces(settings: Path = Path("/proc/sys")) -> str:
    """Say how to allow user namespaces on this system."""
    for name, forbidding, allowing in _SWITCHES:
        file = settings.joinpath(*name.split("."))
        if os.access(file, os.R_OK) and file.read_text().strip() == forbidding:
            return f"Allow user namespaces with `sudo sysctl -w {name}={allowing}`"
    return "Allow user namespaces, which a container's settings often forbid"
