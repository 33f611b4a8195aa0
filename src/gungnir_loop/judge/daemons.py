"""Whether a `run` check in a model's view handed its work to Docker.

Docker's daemon, like Podman, sees the user's folder, which lacks the model's change. A stand-in
before the client on PATH notes each call, so those of a script or a Makefile count too.
"""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult
from gungnir_loop.judge.check_files import CheckFiles
from gungnir_loop.text import one_line
from gungnir_loop.workspace.scanning import Workspace
from gungnir_loop.workspace.views.location import find_enclosing_view

_CLIENTS = ("docker", "docker-compose", "nerdctl", "podman", "podman-compose")
_CALLS = "calls"
_SOURCE = re.compile(r"\0(?:(?:-v|--volume)[=\0]?|--mount[=\0](?:[^\0]*,)?(?:source|src)=)([^\0]*)")
_MOST_TOUCHED = 100


async def run_on_the_work(command: str, timeout: float, context: CheckContext) -> CommandResult:
    """As `context.shell`. It is `trouble` if the result may be about the user's folder."""
    files, scratch = context.locked, context.scratch
    if not (isinstance(files, CheckFiles) and scratch and (clients := _clients_in_a_view(files))):
        return await context.shell(command, timeout)
    from gungnir_loop.judge.proof.right_files import is_source  # seldom needed

    changed = await files.changes()
    present = [path for path, how in changed.items() if how != "removed"]
    # A script that starts a container is read here, whichever files the container then sees.
    code = [path for path in present if is_source(path) and not path.endswith((".sh", ".bash"))]
    telling = code or present
    before = await to_thread.run_sync(_put_stand_ins, clients, scratch)
    # A build that is up to date reads no source, so a doubt is settled on files with a new time.
    for renewal in ("", f"touch -ch -- {shlex.join(telling[:_MOST_TOUCHED])}; "):
        finish = files.watch_reads(telling)
        try:
            ran = await context.shell(before + renewal + command, timeout)
        finally:
            opened = finish() or frozenset()
        calls = await to_thread.run_sync(_calls_in, scratch)
        if any(_mounts_one_of(changed, context.root, call) for call in calls):
            break
        if not (changed and opened.isdisjoint(telling) and any(map(_may_have_mounts, calls))):
            return ran
    return CommandResult(
        trouble=f"`{one_line(command, 80)}` hands its work to a container, which sees your folder "
        "and not the model's view, so it says nothing of the change. Add --in-place"
    )


def _clients_in_a_view(files: CheckFiles) -> dict[str, str]:
    path = os.pathsep.join(os.get_exec_path(files.executor.confinement.variables))
    clients = {name: found for name in _CLIENTS if (found := shutil.which(name, path=path))}
    if not clients or files.executor.confinement.copy:  # a container can mount a copy
        return {}
    return clients if find_enclosing_view(files.workspace.root, files.home) else {}


def _put_stand_ins(clients: Mapping[str, str], scratch: Path) -> str:
    """Gives what is to go before the command."""
    calls = shlex.quote(str(scratch / _CALLS))
    for name, program in clients.items():
        with (scratch / name).open("x", errors="surrogateescape") as script:
            script.write(
                f"#!/bin/sh\nprintf '%s\\0' \"$PWD\" {name} \"$@\" 'end of call' >> {calls}\n"
                f'exec {shlex.quote(str(Path(program).absolute()))} "$@"\n'
            )
            os.fchmod(script.fileno(), 0o700)
    return f'export PATH={shlex.quote(str(scratch))}:"$PATH"; '


def _calls_in(scratch: Path) -> list[list[str]]:
    """Each is its folder, the client and the arguments."""
    with contextlib.suppress(OSError):  # there was none
        noted = os.fsdecode(Workspace(scratch).read(_CALLS))
        return [call.split("\0") for call in noted.split("\0end of call\0")[:-1]]
    return []


def _mounts_one_of(paths: Collection[str], root: Path, call: Sequence[str]) -> bool:
    return any((root / path).is_relative_to(each) for each in _mounted(call) for path in paths)


def _mounted(call: Sequence[str]) -> Iterator[str]:
    for value in _SOURCE.findall("\0".join(call)) if {"run", "create"} & {*call} else ():
        source, is_a_pair, _ = value.replace(",", ":").partition(":")
        if is_a_pair and source.startswith(("/", ".")):  # else it names a volume
            yield os.path.realpath(Path(call[0], source))


def _may_have_mounts(call: Sequence[str]) -> bool:
    """Those of a container that exists, or of a Compose file, are not among the arguments."""
    words = {*call[1:]}
    if words & {"compose", "docker-compose", "podman-compose"}:
        return bool(words & {"run", "up", "exec", "start", "restart"})
    verb = next((word for word in call if word in ("run", "exec", "start", "restart")), "run")
    return verb != "run" or "--volumes-from" in words
