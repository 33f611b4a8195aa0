"""Keeping a proof from resting on ignored files that will not reach the user's folder.

In a model's view the checks run with the user's version of each ignored file that the work has
changed. The exceptions land, or come with the install command: the files that `file` checks name,
and the packages that a manifest declares.
"""

import contextlib
from collections.abc import AsyncIterator, Sequence

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.checks import NoSnapshot, Status
from gungnir_loop.judge.session import JudgeSession
from gungnir_loop.results import Verdict
from gungnir_loop.text import listed, one_line
from gungnir_loop.workspace.scanner import WorkspaceTooLarge
from gungnir_loop.workspace.views import ignored_changes
from gungnir_loop.workspace.views.open_view import OpenView, view_around

_NOT_RUN = ("protect", "scope", "answer", "file", "workspace")


@contextlib.asynccontextmanager
async def as_it_will_land(session: JudgeSession) -> AsyncIterator[Sequence[str]]:
    """Set the work's undeclared ignored files aside for the block, and yield their names."""
    view = await to_thread.run_sync(view_around, session.workspace.root, session.home)
    if view is None:
        yield ()
        return
    try:
        yield await to_thread.run_sync(_set_aside, session, view)
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(ignored_changes.put_back, view)


async def has_undeclared_files(session: JudgeSession) -> bool:
    """Tell whether a claim would have any file set aside."""
    view = await to_thread.run_sync(view_around, session.workspace.root, session.home)
    return view is not None and bool(await to_thread.run_sync(_undeclared, session, view))


def with_advice(verdicts: Sequence[Verdict], set_aside: Sequence[str]) -> tuple[Verdict, ...]:
    """Tell, in the first command that did not pass, what it ran without and what to do."""
    unmet = (each for each in verdicts if each.status in (Status.FAIL, Status.INCONCLUSIVE))
    first = next((each for each in unmet if each.kind not in _NOT_RUN), None)
    if first is None or not set_aside:
        return tuple(verdicts)
    summary = (
        f"{one_line(first.summary, 300)}. It ran without the changes to ignored files, which do "
        f"not land: {one_line(listed(set_aside, 5), 90)}. If it needs them, declare the package in "
        "a manifest or have the command build them"
    )
    return tuple(attrs.evolve(v, summary=summary) if v is first else v for v in verdicts)


def _set_aside(session: JudgeSession, view: OpenView) -> list[str]:
    if paths := _undeclared(session, view):
        ignored_changes.set_aside(view, paths)
    return ignored_changes.outermost_ignored(paths, session.workspace.ignore_rules)


def _undeclared(session: JudgeSession, view: OpenView) -> list[str]:
    """Save the work, and return the changed ignored files that will not reach the user.

    The list is empty if the work cannot be saved.
    """
    workspace, named = session.workspace, session.contract.named_files
    try:
        now = workspace.save()
    except (NoSnapshot, WorkspaceTooLarge):  # Judging reports that.
        return []
    with workspace.store.reading() as objects:
        work = objects.tree(session.lock.snapshot or now), objects.tree(now)
        changes = ignored_changes.find_ignored_changes(view, workspace.ignore_rules, work, named)
    return [path for path in changes.undeclared if path not in named]
