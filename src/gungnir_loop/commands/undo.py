"""`gungnir_loop.undo`: put back the files that a run changed, or bring its work back again."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.commands.changes import Span, find_span, overlap_warnings
from gungnir_loop.commands.git_delivery import move_refs
from gungnir_loop.contract.options import StrPath
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.ledger.liveness import is_active
from gungnir_loop.text import listed
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.landing import Change, with_ignored
from gungnir_loop.workspace.snapshots import UNSAVED, EditedMeanwhile, Snapshots, is_saved
from gungnir_loop.workspace.tree import Pair, same_entry
from gungnir_loop.workspace.writer import entry_at


class Undone(NamedTuple):
    run: str
    files: Sequence[str]
    """Those that were put back, or brought back."""
    warnings: Sequence[str] = ()


def undo(
    run: str | None = None,
    *,
    turn: int | None = None,
    force: bool = False,
    redo: bool = False,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Undone:
    """Undo `run`, or else the newest run in `cwd`. With `redo`, take the latest undo back.

    If a file was edited since, nothing changes and `EditedMeanwhile` names it, unless `force`.
    """
    if not redo:
        return undo_span(find_span(run, None, cwd, env, turn, only_landed=True), force)
    if run is not None:
        span = find_span(run, None, cwd, env)
        return _with_commits(redo_in(span.root, span.home, span.name, force), span)
    home, folder = default_home(os.environ if env is None else env), Path(cwd or ".").resolve()
    known = (
        each for each in (folder, *folder.parents) if Snapshots(each, home).store.path.exists()
    )
    redone = redo_in(next(known, folder), home, None, force)
    with contextlib.suppress(UsageError):  # The undo may have been of a plan.
        return _with_commits(redone, find_span(redone.run, None, cwd, env))
    return redone


def _with_commits(redone: Undone, span: Span) -> Undone:
    return redone._replace(warnings=_move_refs(span, back=False))


def _move_refs(span: Span, back: bool) -> list[str]:
    moves: dict[str, tuple[str | None, str | None]] = {}
    for name, (old, new) in (each for one in span.landings for each in one.moves.items()):
        moves[name] = moves.get(name, (old, new))[0], new
    if back:
        moves = {name: (new, old) for name, (old, new) in moves.items()}
    return move_refs(span.root, moves, "git's branches are left as they are")


def _matches_either(root: Path, path: str, pair: Pair) -> bool:
    """Tell whether a path is now as on either side of this pair."""
    now = entry_at(root, path)
    return any(same_entry(now, each) for each in pair)


def undo_span(span: Span, force: bool = False) -> Undone:
    """Put back the files that a span changed, and move git's references back."""
    if span.is_check:
        raise UsageError(f"{span.name} is a check, which changed nothing")
    _require_no_active_run(span.root, span.home, force)
    start, end, _ = work = span.work()
    with span.snapshots.store.writing() as objects:
        pairs = objects.tree(end).compared_with(objects.tree(start), exactly=True)
        ignored = [Change(*each.ignored) for each in span.landings if each.ignored]
        start, end = with_ignored(objects, Change(start, end), ignored)
        whole = objects.tree(end).compared_with(objects.tree(start), exactly=True)
    # A log or a database that has been written since is no reason to keep the work.
    in_use = [
        path
        for path, pair in whole.items()
        if path not in pairs and not force and not _matches_either(span.root, path, pair)
    ]
    unsaved = [path for path, pair in pairs.items() if not is_saved(pair)]
    others = [] if force else [path for path in pairs if path in span.user_edits]
    left = {*unsaved, *others, *in_use}
    if span.end is None and not force:
        later = [path for path in pairs if path not in left and _was_written_later(span, path)]
        if later:
            raise EditedMeanwhile(later, f"written after the last record of {span.name}")
    files = span.snapshots.restore(end, start, left, force, redo_as=span.name)
    warnings = overlap_warnings(work)
    if in_use:
        warnings.append(f"left as they are, being ignored and written since: {listed(in_use)}")
    warnings += _move_refs(span, back=True)
    if unsaved:
        warnings.append(f"left as they are, being {UNSAVED}: {listed(unsaved)}")
    if others:
        warnings.append(
            f"left as they are, since they changed while the model had no tool running: "
            f"{listed(others)}. --force takes them back too"
        )
    return Undone(span.name, files, warnings + _head_warnings(span))


def redo_in(root: Path, home: Path, name: str | None, force: bool = False) -> Undone:
    """Take back the folder's latest undo, or the latest of the run `name`."""
    _require_no_active_run(root, home, force)
    redone = Snapshots(root, home).redo(name, force)
    if redone is None:
        raise UsageError(f"there is no undo{f' of {name}' if name else ''} to take back in {root}")
    return Undone(*redone)


def _require_no_active_run(root: Path, home: Path, force: bool) -> None:
    if not root.is_dir():
        raise UsageError(f"the workspace {root} is gone; make that folder again first")
    if not force and is_active(home, root):
        raise UsageError(f"a run is at work in {root}; let it end, or give --force")


def _was_written_later(span: Span, path: str) -> bool:
    """Tell whether a file was written after the span's last record.

    With no last snapshot, only the time tells the run's work from what came after.
    """
    is_there = entry_at(span.root, path) is not None
    return is_there and (span.root / path).lstat().st_ctime > span.last_seen


def _head_warnings(span: Span) -> list[str]:
    then, repository = span.lock and span.lock.head, Repository.around(span.root)
    now = repository.head() if repository else None
    if not then or then == now:
        return []
    where = f"has moved from {then[:12]} to {now[:12]}" if now else f"was {then[:12]} and is gone"
    return [f"git's HEAD {where}; only files were put back, and nothing in .git"]
