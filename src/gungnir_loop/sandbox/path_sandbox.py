"""A stand-in for `bwrap` that needs no namespace: it confines by Landlock, or by macOS's Seatbelt.

It takes the arguments that we and the host give bubblewrap, so the policy is written once. Each
mount becomes a rule for its path, and the deepest rule decides:

| Argument | The path is |
|---|---|
| `--bind`, `--ro-bind` of a path on itself | writable, readable |
| `--tmpfs`, `--dev-bind /dev/null` | closed: its names can be listed, and its files not opened |

In place of a private `/tmp`, `TMPDIR` names an empty folder. In place of a PID namespace, this
process stays outside the sandbox as the command's keeper. It runs before each command, so it
imports little.
"""
# ruff: noqa: PTH102, PTH106, PTH118, PTH208

from __future__ import annotations

import ctypes
import os
import stat
import struct
import sys

from gungnir_loop.sandbox import keeper

FAILURE_SIGNATURE = "gungnir sandbox: "
CLOSED, READ, WRITE = range(3)
_ACCESS = {
    "--bind": WRITE,
    "--ro-bind": READ,
    "--ro-bind-try": READ,
    "--tmpfs": CLOSED,
    "--dev-bind": CLOSED,
}
_VALUE_COUNTS = {
    **dict.fromkeys(["--unshare-pid", "--die-with-parent"], 0),
    **dict.fromkeys(["--tmpfs", "--dev", "--proc", "--remount-ro", "--chdir"], 1),
    **dict.fromkeys(["--bind", "--ro-bind", "--ro-bind-try", "--dev-bind", "--setenv"], 2),
}
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx")]
_TEMPORARY = "/tmp/gungnir-tmp-"

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_GET_VERSION, _PATH_BENEATH, _SET_NO_NEW_PRIVILEGES, _SCOPE_SIGNAL = 1, 1, 38, 2
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES, _TRUNCATE, _CONNECT = 1 << 6 | 1 << 11, 1 << 14, 1 << 16
_ALL_BUT_CONNECT = (1 << 15) - 1
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONNECT
_RIGHTS = {
    # Many tools list each folder above their own, and a right on a folder holds for all below it.
    CLOSED: _READ_DIR,
    READ: _READ_DIR | _READ_FILE | _EXECUTE | _CONNECT,
    WRITE: _ALL_BUT_CONNECT & ~_MAKE_DEVICES | _CONNECT,
}
_TRUNCATE_SINCE, _SIGNALS_SINCE, _CONNECT_SINCE = 3, 6, 9  # versions of Landlock
_CAPABILITIES_VERSION = 0x20080522
# To own files and processes, change user, and listen on low ports, as tests in a container may.
_KEPT_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 4, 5, 6, 7, 10))

SEATBELT = "/usr/bin/sandbox-exec"
_SEATBELT_START = """\
(version 1)
(allow default)
(deny signal)
(allow signal (target same-sandbox))
(deny lsopen appleevent-send)"""
_SEATBELT_END = """\
(allow file-read-data (vnode-type DIRECTORY))
(allow file-write* (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$") (literal "/dev/dtracehelper"))\
"""


class Policy:
    """What bubblewrap's arguments ask for."""

    def __init__(self, arguments: list[str]) -> None:
        self.access: dict[str, int] = {}
        self.variables: dict[str, str] = {}
        self.folder: str | None = None
        words = iter(arguments)
        while (option := next(words)) != "--":
            self._take(option, [next(words) for _ in range(_VALUE_COUNTS[option])])
        self.command = list(words)
        self.access |= dict.fromkeys(_DEVICES, WRITE)

    def _take(self, option: str, values: list[str]) -> None:
        """Apply one of bubblewrap's options to the policy.

        Raises `OSError` for a mount onto another path, or a writable path that leads through a
        link.
        """
        if option == "--setenv":
            self.variables[values[0]] = values[1]
        elif option == "--chdir":
            self.folder = values[0]
        elif option == "--remount-ro":
            path = os.path.realpath(values[0])
            self.access[path] = min(self.access.get(path, READ), READ)
        elif option in _ACCESS:
            if _ACCESS[option] != CLOSED and values[0] != values[1]:
                raise OSError(f"{values[0]} cannot be mounted on {values[1]}")
            path = os.path.realpath(values[-1])
            if option == "--bind" and path != values[-1]:  # a command may have planted it
                raise OSError(f"{values[-1]} has become a link to {path}")
            # A mount hides those that were made below it.
            self.access = {p: a for p, a in self.access.items() if not _is_below(p, path)}
            self.access[path] = _ACCESS[option]


def seatbelt_command(access: dict[str, int]) -> list[str]:
    """Build the words that go before a command on macOS. Paths are parameters, so stay text."""
    rules, parameters = [_SEATBELT_START], []
    for number, path in enumerate(sorted(access)):  # the last rule that matches decides
        below = f'(subpath (param "P{number}"))'
        reading = "allow" if access[path] >= READ else "deny"
        writing = "allow" if access[path] == WRITE else "deny"
        rules.append(f"({reading} file-read-data {below})")
        rules.append(f"({reading} network-outbound (remote unix-socket {below}))")
        rules.append(f"({writing} file-write* {below})")
        parameters += ["-D", f"P{number}={path}"]
    return [SEATBELT, "-p", "\n".join([*rules, _SEATBELT_END]), *parameters, "--"]


def _enter_landlock(access: dict[str, int]) -> None:
    """Confine this process with Landlock to the given access for each path.

    Landlock can only list what is allowed, so a path is closed by allowing its siblings.
    """
    libc = ctypes.CDLL(None, use_errno=True)

    def call(number: int, *values: int | bytes | None) -> int:
        given = (ctypes.c_long(each) if isinstance(each, int) else each for each in values)
        result: int = libc.syscall(ctypes.c_long(number), *given)
        if result < 0:
            raise OSError(f"Landlock cannot be used: {os.strerror(ctypes.get_errno())}")
        return result

    version = call(_CREATE_RULESET, None, 0, _GET_VERSION)
    if version < _TRUNCATE_SINCE:  # a command could empty any file of the user's
        raise OSError("Landlock cannot be used: it needs Linux 6.2 or later")
    handled = _ALL_BUT_CONNECT | (_CONNECT if version >= _CONNECT_SINCE else 0)
    settings = struct.pack("3Q", handled, 0, _SCOPE_SIGNAL if version >= _SIGNALS_SINCE else 0)
    ruleset = call(_CREATE_RULESET, settings, len(settings), 0)

    def allow(path: str, level: int, inner: list[str]) -> None:
        """Give this access to all below `path` but for the `inner` paths, which have less."""
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        mode = os.fstat(descriptor).st_mode
        rights = _RIGHTS[min([level, *(access[each] for each in inner)])] & handled
        if not stat.S_ISDIR(mode):
            rights &= _ON_FILES
        if rights and not stat.S_ISLNK(mode):  # a link's target has its own rule
            call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
        for name in _children(path, inner):
            if (child := os.path.join(path, name)) not in access:
                allow(child, level, [each for each in inner if _is_below(each, child)])

    access = {**access, "/dev": CLOSED, "/dev/pts": WRITE, "/dev/shm": WRITE}
    for path, level in access.items():
        allow(path, level, [p for p in access if access[p] < level and _is_below(p, path)])
    _drop_capabilities(libc)
    libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_capabilities(libc: ctypes.CDLL) -> None:
    """Take from root the powers that pass Landlock, such as reading the host's variables."""
    header, sets = struct.pack("Ii", _CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    for index in range(6):  # three sets of the first 32, and three of the others
        sets[index] &= _KEPT_CAPABILITIES if index < 3 else 0
    if libc.capset(header, sets) != 0:
        raise OSError(f"capabilities cannot be dropped: {os.strerror(ctypes.get_errno())}")


def _children(folder: str, inner: list[str]) -> list[str]:
    """List a folder that holds these paths. Of an unreadable one only the way to them is known."""
    try:
        return os.listdir(folder) if inner else []
    except OSError:
        return [os.path.relpath(each, folder).partition("/")[0] for each in inner]


def _is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def _make_temporary_folder(policy: Policy) -> str:
    """Make the command's own temporary folder, and remove those of commands that were killed."""
    for name in os.listdir("/tmp"):
        owner = f"/tmp/{name}".removeprefix(_TEMPORARY).partition("-")[0]
        if owner.isdigit() and _has_ended(int(owner)):
            _remove(f"/tmp/{name}")
    folder = os.path.realpath(f"{_TEMPORARY}{os.getpid()}-{os.urandom(4).hex()}")
    os.mkdir(folder, 0o700)
    policy.access[folder] = WRITE
    if policy.variables.get("TMPDIR", os.environ.get("TMPDIR", "/tmp")) == "/tmp":
        policy.variables["TMPDIR"] = folder
    policy.variables["TMPPREFIX"] = f"{folder}/zsh"
    return folder


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, ProcessLookupError)
    return False


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


def main() -> None:
    """Run the command that follows `--`, and exit with its status."""

    def start() -> None:
        command = policy.command
        os.environ.update(policy.variables)
        if policy.folder:
            os.chdir(policy.folder)
        if sys.platform == "darwin":
            command = [*seatbelt_command(policy.access), *command]
        else:
            _enter_landlock(policy.access)
        os.execvp(command[0], command)

    try:
        policy = Policy(sys.argv[1:])
        has_tmp = os.path.realpath("/tmp") in policy.access
        temporary = _make_temporary_folder(policy) if has_tmp else None
        code = keeper.run_child(start, os.getppid(), patience=0)
    except OSError as error:  # in the child too
        sys.exit(f"{FAILURE_SIGNATURE}{error}")
    keeper.end_strays([], grace=0)
    if temporary:
        _remove(temporary)
    os._exit(code)
