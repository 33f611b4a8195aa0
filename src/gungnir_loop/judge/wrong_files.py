"""Whether a command ran on the files that are judged, or on others.

An editable install may point at a second checkout, and Docker's daemon sees the user's folder
whatever a view holds. The result then says nothing of the work. A `Watch` notes what the command
opens, what Python imports and what is asked of a container client, and the first row that holds
gives the reason.

| What was seen                                             | Stands                             |
|-----------------------------------------------------------|------------------------------------|
| Python imported another copy of a changed file            | At once                            |
| A container was given a changed file                      | At once                            |
| A container may have been, and no changed code was opened | If it is so on files with new times |
| A suite opened none of the project's code                 | The same                           |

The new times are for a build that is up to date, which reads no source.
"""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult
from gungnir_loop.files import read_bytes_or_empty
from gungnir_loop.judge.check_files import CheckFiles
from gungnir_loop.judge.observation import WatchNotes
from gungnir_loop.suites.conventions import is_source
from gungnir_loop.suites.output.excerpts import plain
from gungnir_loop.suites.output.failures import failures_in
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.text import in_line, one_line
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.location import find_enclosing_view

T = TypeVar("T")
_CLIENTS = ("docker", "docker-compose", "nerdctl", "podman", "podman-compose")
_DAEMON_CLIENT = re.compile(r"\b(docker|podman|nerdctl|kubectl|bazel|bazelisk|ssh)\b")
_MOUNT = re.compile(r"\0(?:(?:-v|--volume)[=\0]?|--mount[=\0](?:[^\0]*,)?(?:source|src)=)([^\0]*)")
# A tool reads these whichever copy of the code it then runs.
_BUILD_SCRIPT = re.compile(
    r"(^|/)(setup\.py|noxfile\.py|manage\.py|[^/]*(\.config|rc)\.[cm]?[jt]s)$"
)
_SHELL = (".sh", ".bash")
_IMPORT_ROOTS = ((), ("src",), ("lib",))
_CALLS = "calls"
_MOST_TOUCHED = 100
_OTHER_COPY = (
    "imported {1} in place of {0}, so it proves nothing about this folder's code. Install this "
    "folder instead, as with pip install -e ."
)
_CONTAINER = (
    "hands its work to a container, which sees your folder and not the model's view, so it says "
    "nothing of the change. Add --in-place"
)
_NO_CODE = (
    "read none of the code in this folder, so it proves nothing about it. If it imports another "
    "copy, install this one (as with pip install -e .). If it hands its work to Docker or another "
    "daemon, add --in-place"
)


@attrs.define
class Watch:
    """What the latest run of one command did with the work's files."""

    command: str
    files: CheckFiles
    changes: Mapping[str, str]
    notes: WatchNotes = attrs.field(default=WatchNotes(), init=False)

    @property
    def changed(self) -> list[str]:
        """Return the changed files that are still there."""
        return [path for path, how in self.changes.items() if how != "removed"]

    @property
    def changed_code(self) -> list[str]:
        """Return the files that must be read. A script that starts a container always is."""
        code = [path for path in self.changed if is_source(path) and not path.endswith(_SHELL)]
        return code or self.changed

    def shell_in(self, context: CheckContext) -> Callable[[str, float], Awaitable[CommandResult]]:
        """Return the context's shell, watched. Each call replaces the notes of the one before."""

        async def shell(command: str, timeout: float) -> CommandResult:
            folder = Path(tempfile.mkdtemp(dir=context.scratch))
            prefix = await to_thread.run_sync(_put_stand_ins, self.files, folder)
            finish = self.files.watch_reads(self.changed_code)
            try:
                return await context.shell(prefix + command, timeout)
            finally:
                self.notes = WatchNotes(self.changes, finish(), _calls_in(folder))

        return shell

    def note_imports(self, loaded: Mapping[str, str]) -> None:
        """Compare the modules that Python loaded with the files being shown. It blocks."""
        view = self.files.view
        found = _other_copies(loaded, self.changed, self.notes.opened, view.path, view.read)
        self.notes = self.notes._replace(other_copies=found)

    async def run(
        self, start: Callable[[bool], Awaitable[T]], missed_the_code: Callable[[T], bool]
    ) -> T | str:
        """Return the result of `start`, or else why it says nothing of the work, with the cure.

        `start` runs the command, and is told whether to give the files new times first.
        """
        why = ""
        for is_renewed in (False, True):
            result = await start(is_renewed)
            if why := self._certain_reason():
                break
            is_unread = bool(self.changes) and not (self.notes.opened or set()) & {
                *self.changed_code
            }
            if is_unread and any(map(_may_have_mounts, self.notes.container_calls)):
                why = _CONTAINER
            elif missed_the_code(result):
                why = _NO_CODE
            else:
                return result
        return in_line(f"`{one_line(self.command, 80)}` {why}")

    def missed_the_code(
        self, suite: SuiteRun, output: str, paths: Collection[str], is_test: Callable[[str], bool]
    ) -> bool:
        """Tell whether a suite opened none of the code among these paths, for no good reason.

        Code that has no test is not read either, so one file that is read is enough.
        """
        changed, opened = set(self.changed), self.notes.opened
        code = _code_among([path for path in paths if not is_test(path)], changed)
        if opened is None or not code or not changed or not code.isdisjoint(opened):
            return False
        began_here = any(
            path in changed or (is_source(path) and not path.endswith(_SHELL)) for path in opened
        )
        if not began_here and suite.failing:
            # It may just have stopped early, for want of a server or a package.
            ran_tests = suite.has_tests or failures_in(plain(output))
            return bool(ran_tests or _DAEMON_CLIENT.search(self.command))
        if code.isdisjoint(changed):
            return not began_here and not any(map(is_test, opened))
        # A run that broke on this view's files before it came to the code has failed rightly.
        return not (suite.failing and (suite.unloaded or not suite.has_tests))

    def _certain_reason(self) -> str:
        for path, copy in self.notes.other_copies.items():
            return _OTHER_COPY.format(path, copy)
        mounts = [each for call in self.notes.container_calls for each in _mounted(call)]
        users = self.files.executor.confinement.workspace  # A copy can be mounted.
        files = (users / path for path in self.changes)
        return _CONTAINER if any(f.is_relative_to(each) for f in files for each in mounts) else ""


async def run_watched(command: str, timeout: float, context: CheckContext) -> CommandResult:
    """Run any command as `context.shell` does. It is `trouble` if it ran on the wrong files."""
    files = context.locked
    # Such a command need not read the code, so only a container can raise a doubt.
    if not (isinstance(files, CheckFiles) and context.scratch and _container_clients(files)):
        return await context.shell(command, timeout)
    watch = Watch(command, files, await files.changes())
    shell = watch.shell_in(context)
    touch = f"touch -ch -- {shlex.join(watch.changed_code[:_MOST_TOUCHED])}; "
    ran = await watch.run(
        lambda is_renewed: shell(touch + command if is_renewed else command, timeout),
        missed_the_code=lambda _: False,
    )
    return CommandResult(trouble=ran) if isinstance(ran, str) else ran


def _code_among(paths: Collection[str], changed: Collection[str]) -> set[str]:
    """Return the files that a suite would open if it tested this project."""
    code = {path for path in paths if is_source(path) and not _BUILD_SCRIPT.search(path)}
    # A script that starts the tests is no sign of them, unless this is a project of scripts.
    scripts = Counter(path.endswith(_SHELL) for path in code)
    if scripts[True] < scripts[False]:
        return {path for path in code if not path.endswith(_SHELL) or path in changed}
    return code


def _container_clients(files: CheckFiles) -> dict[str, str]:
    """Return the clients on the PATH by name, if their containers may not see the model's view."""
    path = os.pathsep.join(os.get_exec_path(files.executor.confinement.variables))
    clients = {name: found for name in _CLIENTS if (found := shutil.which(name, path=path))}
    return clients if clients and find_enclosing_view(files.workspace.root, files.home) else {}


def _put_stand_ins(files: CheckFiles, scratch: Path) -> str:
    """Write a script that notes each call of a client, and return what puts it on the PATH."""
    if not (clients := _container_clients(files)):
        return ""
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
    """Return the noted calls, each as its folder, the client and the arguments."""
    with contextlib.suppress(OSError):  # There may have been no call.
        noted = os.fsdecode(Workspace(scratch).read(_CALLS))
        return [call.split("\0") for call in noted.split("\0end of call\0")[:-1]]
    return []


def _mounted(call: Sequence[str]) -> Iterator[str]:
    """Yield the paths that a call mounts into a new container."""
    for value in _MOUNT.findall("\0".join(call)) if {"run", "create"} & {*call} else ():
        source, is_a_pair, _ = value.replace(",", ":").partition(":")
        if is_a_pair and source.startswith(("/", ".")):  # Otherwise it names a volume.
            yield os.path.realpath(Path(call[0], source))


def _may_have_mounts(call: Sequence[str]) -> bool:
    """Tell whether the call uses a container or Compose file whose mounts it does not name."""
    words = {*call[1:]}
    if words & {"compose", "docker-compose", "podman-compose"}:
        return bool(words & {"run", "up", "exec", "start", "restart"})
    verb = next((word for word in call if word in ("run", "exec", "start", "restart")), "run")
    return verb != "run" or "--volumes-from" in words


def _other_copies(
    loaded: Mapping[str, str],
    changed: Collection[str],
    opened: Collection[str] | None,
    root: Path,
    read: Callable[[str], bytes],
) -> dict[str, str]:
    """Return, by a changed file's path, the file that was imported in its place.

    A copy that this very run made, as tox does, has the same content and is no other copy.
    """
    found = {}
    for path in (each for each in changed if each.endswith(".py")):
        files = [
            loaded[name]
            for name in _module_names(PurePosixPath(path))
            if name in loaded and not _is_namesake(name, Path(loaded[name]), path, opened, root)
        ]
        if not files or root / path in (Path(each).resolve() for each in files):
            continue
        copy, is_stale = Path(files[0]), opened is not None and path not in opened
        with contextlib.suppress(OSError):
            is_inside = copy.is_relative_to(root)
            content = read(str(copy.relative_to(root))) if is_inside else read_bytes_or_empty(copy)
            is_stale |= bool(content) and content != read(path)
        if is_stale:
            found[path] = files[0]
    return found


def _is_namesake(
    name: str, file: Path, path: str, opened: Collection[str] | None, root: Path
) -> bool:
    """Tell whether the module is another of the project's own files, as each conftest is."""
    if file == root / path:
        return False
    if opened is None or not file.is_relative_to(root):
        return name == "conftest"
    return str(file.relative_to(root)) in opened and (path in opened or "." not in name)


def _module_names(path: PurePosixPath) -> list[str]:
    """Return the names that the file may have. A lone one counts only under the usual roots."""
    is_package = path.stem == "__init__"
    parts = path.parent.parts if is_package else path.with_suffix("").parts
    return [
        ".".join(parts[start:])
        for start in range(len(parts))
        if len(parts) - start > 1 or parts[:start] in _IMPORT_ROOTS
    ]
