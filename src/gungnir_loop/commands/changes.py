"""`gungnir_loop.changes`: what a run did to its workspace."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.unlanded_work import view_of, work_name
from gungnir_loop.contract.model import TESTS
from gungnir_loop.contract.options import StrPath
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.history import find_run, newest_in, read_run, short_id
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import Landing, RunState, Stretch
from gungnir_loop.ledger.side_sessions import undecided_attempts
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.turns import OwnWork, own_work
from gungnir_loop.text import counted, listed, printable
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.merge import carry_edits
from gungnir_loop.workspace.packages import install_command, manifests_among
from gungnir_loop.workspace.patch import FileChange
from gungnir_loop.workspace.snapshots import UNSAVED, Snapshots
from gungnir_loop.workspace.views.open_view import take_snapshot
from gungnir_loop.workspace.views.retention import SavedFiles
from gungnir_loop.workspace.views.work import WorkView


class Span(NamedTuple):
    """Work on one folder: a run, a turn, an attempt, or some stages of a plan."""

    name: str
    root: Path
    home: Path
    lock: Lock | None
    end: str | None
    """Its last snapshot. None if it did not end, and the folder as it is now must stand in."""
    last_seen: float = 0
    """When it last did anything."""
    user_edits: Collection[str] = ()
    """Paths that somebody else changed meanwhile."""
    stretches: Sequence[Stretch] = ()
    """Those of a run. What the user did between them is left out."""
    is_check: bool = False
    view: WorkView | None = None
    """Where the work is, if it has not landed. It stands in for a missing end."""
    landings: Sequence[Landing] = ()

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.root, self.home)

    def ends(self) -> tuple[str, str]:
        """Return the snapshots before and after the work. May raise `NoSnapshot`."""
        return self.work()[:2]

    def work(self) -> OwnWork:
        """Return the work without the user's edits between turns. May raise `NoSnapshot`."""
        if self.lock is None or self.lock.snapshot is None:
            why = self.lock and self.lock.no_snapshot
            raise NoSnapshot(f"{self.name} has no snapshot: {why or 'none was taken at its start'}")
        if self.end is None and not self.root.is_dir():
            raise NoSnapshot(f"{self.name} did not end, and its folder {self.root} is gone")
        end = self.end or (take_snapshot(self.view, self.lock.ignore_rules) if self.view else None)
        end = end or self.snapshots.take(self.lock.ignore_rules)
        if not self.stretches:
            return OwnWork(self.lock.snapshot, end, ())
        return own_work(self.snapshots, self.stretches, end)


@attrs.frozen(kw_only=True)
class Changes:
    run: str
    files: Sequence[FileChange]
    warnings: Sequence[str]
    _snapshots: Snapshots = attrs.field(repr=False)
    _ends: tuple[str, str] = attrs.field(repr=False)

    @property
    def patch(self) -> bytes:
        """The patch for `git apply`. As in `git diff`, paths begin at the top of the repository."""
        return b"".join(self.patches())

    def patches(self) -> Iterator[bytes]:
        """Yield that patch, a file at a time."""
        repository = Repository.around(root := self._snapshots.root)
        prefix = repository.prefix_of(root) if repository else ""
        return (text for _, text in self._snapshots.patches(*self._ends, prefix))


class Summary(NamedTuple):
    files: Sequence[FileChange]
    text: str
    install: str | None = None
    """The command that installs the packages which have been declared."""

    def to_json(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in self.files]


def changes(
    run: str | None = None,
    *,
    attempt: int | None = None,
    turn: int | None = None,
    exam: bool = False,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Changes:
    """Return what `run` changed, or else the newest run in `cwd`.

    Raises `GungnirError` if that is not known.
    """
    return changes_of(find_span(run, attempt, cwd, env, turn, exam=exam))


def changes_of(span: Span) -> Changes:
    """Return the changes of a span, with warnings about what its patch lacks."""
    work = span.work()
    ends = work.start, work.end
    files, warnings = span.snapshots.changes(*ends), overlap_warnings(work)
    if span.end is None:
        warnings.append(f"{span.name} did not end, so this is all that changed since it began")
    if unsaved := [each.path for each in files if not each.saved]:
        warnings.append(f"the patch lacks these, as they are {UNSAVED}: {listed(unsaved)}")
    if ignored := _landed_ignored(span):
        warnings.append(f"the patch lacks these ignored files, which landed: {listed(ignored)}")
    if by_others := [each.path for each in files if each.path in span.user_edits]:
        warnings.append(f"changed while the model had no tool running: {listed(by_others)}")
    return Changes(
        run=span.name, files=files, warnings=warnings, snapshots=span.snapshots, ends=ends
    )


def overlap_warnings(work: OwnWork) -> list[str]:
    """Return a warning if the user edited the run's own lines between its turns."""
    text = "you edited the run's own lines between its turns, so those count as yours"
    return [f"{text}: {listed(work.entangled)}"] if work.entangled else []


def summary(session: str, state: RunState, home: Path) -> Summary | None:
    """Summarize a run's changes for its ending. Return None if they are not known."""
    short = short_id(session)
    span = span_of(session, state, home)
    if state.unlanded:
        return summary_of(span, f"gungnir changes {short}", f"gungnir apply {short}", "land them")
    saved = SavedFiles.load(span.root, home, work_name(session, state))
    commands = f"gungnir changes {short}", f"gungnir undo {short}"
    found = summary_of(span, *commands)
    return found and with_install(found, span.root, list(saved.manifests) if saved else [])


def summary_of(span: Span, to_see: str, to_act: str, act: str = "take them back") -> Summary | None:
    """Summarize a span's changes, with the commands to see them and to act on them."""
    try:
        files, ignored = span.snapshots.changes(*span.ends()), _landed_ignored(span)
    except NoSnapshot:
        return None
    lines = [totals(files)]
    if ignored:
        lines.append(f"  ignored, and landed as asked: {printable(listed(ignored))}")
    if files or ignored:
        lines += [f"  see them:       {to_see}", f"  {act + ':':15} {to_act}"]
    return Summary(files, "\n".join(lines))


def with_install(summary: Summary, root: Path, manifests: Sequence[str] = ()) -> Summary:
    """Add the install command to the summary of landed work, as one is due after a `git pull`."""
    changed = manifests_among(each.path for each in summary.files)
    if (command := install_command(root, [*changed, *manifests])) is None:
        return summary
    text = f"{summary.text}\n  install first:  {printable(command)}"
    return Summary(summary.files, text, command)


def _landed_ignored(span: Span) -> list[str]:
    """Return the ignored files that have landed beside the patch."""
    pairs = (each.ignored for each in span.landings if each.ignored)
    paths = {path for pair in pairs for path in span.snapshots.differences(*pair)}
    rules = span.lock.ignore_rules if span.lock else {}
    return sorted(path for path in paths if is_ignored(rules, path))


def totals(files: Sequence[FileChange]) -> str:
    if not files:
        return "no file changed"
    added, removed = sum(each.added for each in files), sum(each.removed for each in files)
    lines = f"{counted(added, 'line')} added, {removed:,} removed"
    return f"{counted(len(files), 'file')} changed, {lines}"


def span_of(session: str, state: RunState, home: Path, last_seen: float = 0) -> Span:
    """Return the span of a whole run."""
    span = Span(session, Path(state.workspace), home, state.lock, None, last_seen)
    span = span._replace(
        is_check=state.is_check, view=view_of(state, home), landings=state.delivery.landings
    )
    span = _with_stretches(span, state.stretches)
    if state.unlanded and not (span.end or span.view):
        return span._replace(end=state.work.snapshot or state.unlanded.base)
    return span


def _with_stretches(span: Span, stretches: Sequence[Stretch]) -> Span:
    return span._replace(
        end=stretches[-1].end if stretches else None,
        user_edits={path for stretch in stretches for path in stretch.doubtful},
        stretches=stretches,
    )


def find_span(
    run: str | None,
    attempt: int | None,
    cwd: StrPath | None,
    env: Mapping[str, str] | None,
    turn: int | None = None,
    only_landed: bool = False,
    exam: bool = False,
) -> Span:
    """Return the span of a run, or of one of its attempts or turns, or of its exam."""
    env = os.environ if env is None else env
    home = default_home(env)
    with Ledger(home) as ledger:
        session = find_run(ledger, run) if run else newest_in(ledger, Path(cwd or "."))
        state = run_stream(ledger, session).state
        if exam and (attempt or turn):
            raise UsageError("one exam serves all attempts and turns; give --exam alone")
        if exam:
            return _exam_span(session, read_run(ledger, session).state, home, env)
        if not only_landed and (own := undecided_attempts(session, state).get(attempt or 1)):
            state, attempt = run_stream(ledger, own).state, None
    span = span_of(session, state, home, state.work.last_seen)
    if (
        only_landed
        and state.unlanded
        and state.delivery.half_landed
        and not state.delivery.not_landed
    ):
        command = f"gungnir apply {short_id(session)}"
        raise UsageError(f"the landing of {session} was interrupted; finish it first: {command}")
    if only_landed and state.unlanded:
        base = state.unlanded.base
        landed = state.delivery.in_folder.stretches if state.delivery.in_folder else ()
        span = _with_stretches(span, landed or [Stretch(1, base, base)])._replace(view=None)
    if turn is not None:
        if attempt is not None:
            raise UsageError("give a turn or an attempt, not both")
        return _turn_span(span, state, turn)
    if attempt is None or attempt == state.attempts.current:
        return span
    ends = {each.number: each.snapshot for each in state.all_attempts}
    if attempt not in ends:
        raise UsageError(f"{session} has no attempt {attempt}; it had {len(ends)}")
    if ends[attempt] is None:
        raise NoSnapshot(f"attempt {attempt} of {session} has no snapshot")
    apart = state.delivery.pending.get(attempt)
    lock = apart.lock._replace(snapshot=apart.base) if apart else span.lock
    return span._replace(lock=lock, end=ends[attempt], stretches=())


def _exam_span(session: str, state: RunState, home: Path, env: Mapping[str, str]) -> Span:
    """Return the span that holds only the examiner's tests, and store its last snapshot.

    Raises `UsageError` if the run has no exam.
    """
    from gungnir_loop.judge.exam import exam_files  # This is seldom needed.
    from gungnir_loop.plugins import installed_runners

    if state.attempts.exam is None or state.lock is None:
        raise UsageError(f"{session} has no exam: no examiner has finished one")
    snapshots, (start, end) = Snapshots(Path(state.workspace), home), state.attempts.exam
    suites = [check.all_settings for check in state.terms.checks if check.kind == TESTS]
    exam, runners = state.attempts.exam, installed_runners(env)
    paths = {path for each in suites for path in exam_files(exam, each, runners, snapshots)}
    with snapshots.store.writing() as objects:
        tests = carry_edits(objects, start, end, start, lambda path, _: path in paths).snapshot
    return Span(session, snapshots.root, home, state.lock._replace(snapshot=start), tests)


def _turn_span(span: Span, state: RunState, turn: int) -> Span:
    if not 0 < turn <= state.turn.number:
        raise UsageError(f"{span.name} has no turn {turn}; it had {state.turn.number}")
    own = [stretch for stretch in span.stretches if stretch.turn == turn]
    idle = [Stretch(turn, stretch.start, stretch.start) for stretch in span.stretches[-1:]]
    landings = [each for each in span.landings if each.turn == turn]
    return _with_stretches(span._replace(landings=landings), own or idle)
