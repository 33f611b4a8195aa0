"""A parent process that ends all that its child has left running, once the child has gone.

It keeps the host, and each command that has no PID namespace. For the host it is run by its path:
`keeper.py CALLER_PID N PATTERN… COMMAND…`, where the N patterns name the commands to spare.

On Linux it inherits the orphans, and reads `/proc`. Elsewhere it marks its child's environment,
and finds the marked processes with psutil.
"""
# Importing pathlib or typing would delay the host.
# ruff: noqa: PTH119, PTH120, PTH123, PTH208

from __future__ import annotations

import os
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

KILL_THE_CHILD = signal.SIGUSR1
SHUTDOWN_SECONDS = 10  # four for the turns to close, and the host gives itself five
_GRACE_SECONDS = 2
_IS_LINUX = sys.platform == "linux"
_FORWARDED = {signal.SIGINT, signal.SIGTERM}
_AWAITED = {*_FORWARDED, signal.SIGCHLD, signal.SIGCONT, signal.SIGALRM, KILL_THE_CHILD}
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_VIEW_SCRIPT = f"{_PACKAGE}/workspace/views/mount_script.py"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def descendants(root: int) -> dict[int, bool]:
    """List a process's living descendants, parents first, and say whether each is stopped."""
    children: dict[int, dict[int, bool]] = {}
    for pid, parent, is_stopped in _living_processes():
        children.setdefault(parent, {})[pid] = is_stopped
    found: dict[int, bool] = {}
    parents = [root]
    for parent in parents:
        found |= (own := children.pop(parent, {}))
        parents += own
    return found


def send(pid: int, number: int) -> None:
    """Send a signal, unless the process has gone or runs as another user."""
    try:
        os.kill(pid, number)
    except OSError:
        return


def run_child(start: Callable[[], None], caller: int, patience: float) -> int:
    """Fork a child that calls `start`, which must exec, and return its exit status.

    If the caller dies, the child is killed after `patience` seconds.
    """
    for number in (signal.SIGCHLD, signal.SIGCONT):
        signal.signal(number, lambda *_: None)  # macOS drops these unless they have a handler
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)  # which wakes it even after a Ctrl-Z
    mark = _mark()
    if child := os.fork():
        return _wait_for(child, caller, patience)
    if not _IS_LINUX:
        os.environ[mark] = "1"
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has changed these
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
    start()
    raise AssertionError("the child did not exec")


def end_strays(spared: list[str], grace: float) -> list[str]:
    """End what the child has left running, by force after `grace` seconds; return its commands."""
    left = _strays(spared)
    # The watcher of a view ends by itself a moment after the host, and is no news to the user.
    theirs = [words for words in map(_command_line, left) if _VIEW_SCRIPT not in words]
    commands = [" ".join(" ".join(words).split())[:80] for words in theirs]
    for pid in left:
        send(pid, signal.SIGTERM if grace else signal.SIGKILL)
        send(pid, signal.SIGCONT)
    start = time.monotonic()
    while left and (waited := time.monotonic() - start) < grace + _GRACE_SECONDS:
        time.sleep(0.02)
        left = _strays(spared)
        for pid in left if waited >= grace else ():
            send(pid, signal.SIGKILL)
    return [command for command in commands if command]


def _wait_for(child: int, caller: int, patience: float) -> int:
    """Forward signals to the child until it ends, and return its status as a shell would.

    The child is killed on request, or `patience` seconds after the caller has died.
    """
    if not _IS_LINUX:  # no signal tells of the caller's death
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
    deadline = None
    while True:
        if deadline is None and os.getppid() != caller:
            deadline = time.monotonic() + patience
            for pid in descendants(os.getpid()):  # a host then leaves, unless it is stuck
                send(pid, signal.SIGCONT)
            signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        number = signal.sigwait(_AWAITED)
        if number in _FORWARDED:
            send(child, number)
        elif number == KILL_THE_CHILD or (deadline and time.monotonic() > deadline):
            send(child, signal.SIGKILL)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                signal.setitimer(signal.ITIMER_REAL, 0)
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


def _strays(spared_patterns: list[str]) -> list[int]:
    """Return the ids of the processes that a command has left running.

    Leave out those whose command line matches one of `spared_patterns`, and their descendants.
    """
    if _IS_LINUX:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:  # this spares most commands a look at every process
            return []
        found = list(descendants(os.getpid()))
    else:
        processes = _psutil().process_iter(["environ"])
        found = [each.pid for each in processes if _mark() in (each.info["environ"] or ())]
        found = list(dict.fromkeys(pid for top in found for pid in (top, *descendants(top))))
    spared = {pid for pid in found if spared_patterns and _is_spared(pid, spared_patterns)}
    spared.update(*map(descendants, spared))
    return [pid for pid in found if pid not in spared]


def _is_spared(pid: int, patterns: list[str]) -> bool:
    """Match a command as it was typed, which may lack the interpreter and the program's folder."""
    from fnmatch import fnmatchcase

    words = _command_line(pid)
    forms = [" ".join(words[skipped:]) for skipped in (0, 1)]
    forms += [
        " ".join([os.path.basename(words[n]), *words[n + 1 :]]) for n in range(len(words[:2]))
    ]
    return any(form == each or fnmatchcase(form, each) for form in forms for each in patterns)


def _mark() -> str:
    return f"GUNGNIR_KEPT_BY_{os.getpid()}"


def _living_processes() -> list[tuple[int, int, bool]]:
    """List each process with its parent, and whether it is stopped."""
    if not _IS_LINUX:
        facts = (each.info for each in _psutil().process_iter(["pid", "ppid", "status"]))
        living = (each for each in facts if each["status"] != "zombie")
        return [(each["pid"], each["ppid"], each["status"] == "stopped") for each in living]
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = _read_proc(name, "stat").rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            found.append((int(name), int(fields[1]), fields[0] == "T"))
    return found


def _command_line(pid: int) -> list[str]:
    if _IS_LINUX:
        return _read_proc(pid, "cmdline").rstrip("\0").split("\0")
    try:
        return list(_psutil().Process(pid).cmdline())
    except _psutil().Error:
        return []


def _read_proc(pid: int | str, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _psutil() -> ModuleType:
    import importlib
    import site

    if sys.flags.no_site and "psutil" not in sys.modules:
        site.main()
    return importlib.import_module("psutil")


def _prctl(option: int, value: int) -> None:
    if _IS_LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _keep_host(arguments: list[str]) -> int:
    """Run the host as a child, end the processes it leaves behind, and return its exit code.

    `arguments` holds the caller's process id, a count, that many patterns of commands to spare,
    and the host's command.
    """
    caller, count, *rest = arguments
    spared, command = rest[: int(count)], rest[int(count) :]
    code = run_child(lambda: os.execvp(command[0], command), int(caller), SHUTDOWN_SECONDS)
    ended = end_strays(spared, _GRACE_SECONDS)
    if ended and code in (0, 1) and os.getppid() == int(caller):  # else it was cut short anyway
        listed = "; ".join(ended[:5])
        os.write(2, os.fsencode(f"gungnir: ended what the run had left running: {listed}\n"))
    return code


if __name__ == "__main__":
    sys.exit(_keep_host(sys.argv[1:]))
