"""The host's parent: it inherits all that the host orphans, and ends that when the host has left.

Run by its path, with the standard library alone: `keeper.py CALLER_PID N PATTERN… COMMAND…`,
where the N patterns name the commands to spare.
Finding and inheriting processes needs Linux; elsewhere it keeps only the host.
"""
# Importing pathlib would delay the host.
# ruff: noqa: PTH119, PTH123, PTH208

import os
import signal
import sys
import time

KILL_THE_HOST = signal.SIGUSR1
SHUTDOWN_SECONDS = 10  # four for the turns to close, and the host gives itself five
_GRACE_SECONDS = 2
_FORWARDED = {signal.SIGINT, signal.SIGTERM}
_AWAITED = {*_FORWARDED, signal.SIGCHLD, signal.SIGCONT, signal.SIGALRM, KILL_THE_HOST}
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def descendants(root: int) -> dict[int, bool]:
    """The living ones, parents first, and for each whether it is stopped."""
    children: dict[int, dict[int, bool]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        fields = _read(name, "stat").rpartition(")")[2].split() if name.isdigit() else ()
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), {})[int(name)] = fields[0] == "T"
    found: dict[int, bool] = {}
    parents = [root]
    for parent in parents:
        found |= (own := children.pop(parent, {}))
        parents += own
    return found


def send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return  # it has gone, or runs as another user


def _read(pid: int | str, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _start(command: list[str]) -> int:
    host = os.fork()
    if host == 0:
        _become(command)
    return host


def _become(command: list[str]) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has changed these
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
    os.execvp(command[0], command)


def _await(host: int, caller: int) -> int:
    abandoned = False
    while True:
        if not abandoned and os.getppid() != caller:
            abandoned = True  # the host sees that too and leaves, unless it is stopped or stuck
            for pid in descendants(os.getpid()):
                send(pid, signal.SIGCONT)
            signal.alarm(SHUTDOWN_SECONDS)
        number = signal.sigwait(_AWAITED)
        if number in _FORWARDED:
            send(host, number)
        elif number in (KILL_THE_HOST, signal.SIGALRM):
            send(host, signal.SIGKILL)
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == host:
                code = os.waitstatus_to_exitcode(child[1])
                return code if code >= 0 else 128 - code


def _words(pid: int) -> list[str]:
    return _read(pid, "cmdline").rstrip("\0").split("\0")


def _is_spared(pid: int, patterns: list[str]) -> bool:
    """As it was typed, the command may lack the interpreter and the program's folder."""
    from fnmatch import fnmatchcase

    words = _words(pid)
    forms = [" ".join(words[skipped:]) for skipped in (0, 1)]
    forms += [
        " ".join([os.path.basename(words[n]), *words[n + 1 :]]) for n in range(len(words[:2]))
    ]
    return any(form == each or fnmatchcase(form, each) for form in forms for each in patterns)


def _left_over(patterns: list[str]) -> list[int]:
    found = descendants(os.getpid())
    spared = {pid for pid in found if patterns and _is_spared(pid, patterns)}
    spared.update(*map(descendants, spared))
    return [pid for pid in found if pid not in spared]


def _sweep(patterns: list[str]) -> list[str]:
    """The commands that were ended."""
    left = _left_over(patterns)
    commands = [" ".join(" ".join(_words(pid)).split())[:80] for pid in left]
    for pid in left:
        send(pid, signal.SIGTERM)
        send(pid, signal.SIGCONT)
    start = time.monotonic()
    while left and (waited := time.monotonic() - start) < 2 * _GRACE_SECONDS:
        time.sleep(0.02)
        left = _left_over(patterns)
        for pid in left if waited > _GRACE_SECONDS else ():
            send(pid, signal.SIGKILL)
    return [command for command in commands if command]


def _main(arguments: list[str]) -> int:
    caller, count, *rest = arguments
    patterns, command = rest[: int(count)], rest[int(count) :]
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGCONT)  # which wakes it even after a Ctrl-Z
    code = _await(_start(command), int(caller))
    ended = _sweep(patterns)
    if ended and code in (0, 1) and os.getppid() == int(caller):  # else it was cut short anyway
        listed = "; ".join(ended[:5])
        os.write(2, os.fsencode(f"gungnir: ended what the run had left running: {listed}\n"))
    return code


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
