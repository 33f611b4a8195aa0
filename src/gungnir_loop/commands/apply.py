"""`gungnir_loop.apply`: land a run's change that has not landed."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.changes import Span, find_span
from gungnir_loop.commands.delivery import Delivery, Landed
from gungnir_loop.commands.pending_work import PendingWork
from gungnir_loop.commands.side_results import settle_side_sessions
from gungnir_loop.commands.unlanded_work import NotLanded, require_workspace, view_of
from gungnir_loop.contract.options import StrPath, require_list
from gungnir_loop.contract.patterns import parse_pattern
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.ledger import events
from gungnir_loop.ledger.history import find_run, newest_in, short_id
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.text import listed
from gungnir_loop.workspace import landing


def apply(
    run: str | None = None,
    *,
    attempt: int | None = None,
    markers: bool = False,
    ignored: Sequence[str] = (),
    exam: bool = False,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Landed:
    """Land the change of `run`, or else of the newest run in `cwd`, merged with your edits.

    Another `attempt` takes the place of the one that has landed. On a conflict nothing changes and
    `NotLanded` names the files, unless `markers`. The changed ignored files that match the
    patterns in `ignored` land too, also when the rest has landed already. With `exam`, the
    examiner's tests land instead, and nothing else.
    """
    require_list("ignored", ignored)
    try:
        patterns = [parse_pattern(each) for each in ignored]
    except ValueError as error:
        raise UsageError(f"--ignored: {error}") from error
    env = os.environ if env is None else env
    if exam and (attempt or patterns):
        raise UsageError("--exam lands only the examiner's tests, so give it alone")
    home = default_home(env)
    with Ledger(home, env) as ledger, contextlib.ExitStack() as held:
        name = find_run(ledger, run) if run else newest_in(ledger, Path(cwd or "."))
        stream = run_stream(ledger, name)
        if is_active(home, name):
            raise UsageError(f"{name} is at work; let it end first")
        require_workspace(stream.state)
        if exam:
            return _land_exam(find_span(name, None, cwd, env, exam=True), markers)
        settle_side_sessions(ledger, stream, home, attempt)
        for number in sorted(stream.state.delivery.pending):
            if view := view_of(stream.state, home, number):
                held.enter_context(view.held())
        state = stream.catch_up().state
        attempts = {each.number: each for each in state.all_attempts}
        if attempt is not None and attempt not in attempts:
            raise UsageError(f"{name} has no attempt {attempt}; it had {len(attempts)}")
        delivery = Delivery(pending=PendingWork(stream, home), env=env)
        if attempt in (None, state.attempts.current) and state.unlanded is None:
            if patterns:
                return delivery.land_ignored(patterns)
            redo = f"gungnir undo --redo {short_id(name)}"
            raise UsageError(f"that change has landed already. If you undid it, use: {redo}")
        delivery.pending.save()

        def switch_to(number: int) -> None:
            if number != stream.state.attempts.current:
                stream.append(events.AttemptSwitched(number, attempts[number].model))

        switch_to(attempt or state.attempts.current)
        try:
            return delivery.land(markers, patterns)
        except UsageError:
            switch_to(state.attempts.current)
            raise
        except (NotLanded, NoSnapshot) as error:
            switch_to(state.attempts.current)
            raise NotLanded(str(error), getattr(error, "conflicts", ())) from error


def _land_exam(exam: Span, markers: bool) -> Landed:
    """Add the examiner's test files to the folder, where they count as the user's own edit."""
    assert exam.lock is not None
    snapshots, rules = exam.snapshots, exam.lock.ignore_rules
    found = snapshots.take(rules)
    with snapshots.store.writing() as objects:
        after, conflicts = landing.merged(objects, landing.Change(*exam.ends()), found, rules)
    if conflicts and not markers:
        raise NotLanded(f"the exam conflicts with your files {listed(conflicts)}", conflicts)
    return Landed(exam.name, snapshots.restore(found, after), conflicts=conflicts)
