"""The part of a delivery that concerns git: a commit on a branch, and the model's own commits."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gungnir_loop.commands.unlanded_work import NotLanded, has_commits
from gungnir_loop.errors import UsageError
from gungnir_loop.ledger import events
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.run_state import RunState, UnlandedAttempt
from gungnir_loop.ledger.stream import Stream
from gungnir_loop.masking import Secrets, variables_in_prose
from gungnir_loop.text import listed, one_line
from gungnir_loop.workspace import landing
from gungnir_loop.workspace.git.branch import commit_on
from gungnir_loop.workspace.git.command import GitError
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.git.model_commits import Moves, apply_moves, take_commits
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.landing import Change
from gungnir_loop.workspace.snapshots import Snapshots, require_saved
from gungnir_loop.workspace.views.work import WorkView

_POLL_SECONDS = 0.05
_GIT_LOCK_SECONDS = 2  # An editor's `git status` holds it for a moment.


def other_branch(root: Path, pending: UnlandedAttempt) -> str | None:
    """Return the branch that is checked out, if the work began on another."""
    repository = Repository.around(root)
    now = repository.branch() if repository and pending.head else pending.head
    return str(now) if now != pending.head else None


def take_model_commits(
    root: Path, view: WorkView | None, with_commits: bool
) -> tuple[Moves, list[str]]:
    """Copy the model's commits out of its view. Return the references to move, and warnings."""
    users, copy = Repository.around(root), view.repository() if view else None
    if not (users and view and copy and view.start.refs):
        return {}, []
    if not with_commits and has_commits(view):
        return {}, ["the model's commits do not land, since there are conflicts"]
    layers = [mount.layer / "upper" for mount in view.mounts if mount.layer]
    moves, told = take_commits(users, copy, view.start.refs, layers)
    deadline = time.monotonic() + _GIT_LOCK_SECONDS
    while moves and (lock := users.own / "index.lock").exists():
        if time.monotonic() > deadline:
            raise NotLanded(f"git is at work in your folder, or has left {lock} behind")
        time.sleep(_POLL_SECONDS)
    return moves, told


def move_refs(root: Path, moves: Mapping[str, Any], otherwise: str) -> list[str]:
    """Move git's references. Return a warning that begins with `otherwise` if that fails."""
    if not moves or (repository := Repository.around(root)) is None:
        return []
    try:
        apply_moves(repository, moves)
    except (UsageError, OSError) as error:
        return [f"{otherwise}: {error}"]
    return []


def commit_to_branch(
    stream: Stream[RunState],
    snapshots: Snapshots,
    work: Change,
    branch: str,
    env: Mapping[str, str],
) -> None:
    """Commit the run's change alone, on the commit that was checked out at its start."""
    state, lock, root = stream.state, stream.state.lock, Path(stream.state.workspace)
    assert lock is not None
    parent = state.delivery.commit[0] if state.delivery.commit else lock.head
    if parent is None:
        raise NotLanded("no commit was checked out when the run began")
    commit = Commit(parent, root)
    with snapshots.store.writing() as objects:
        old, new = map(objects.tree, work)
        if not (edits := old.compared_with(new)):
            stream.append(events.LandingRefused(reason=""))
            return
        require_saved(edits)
        head = objects.add_snapshot(commit.save_into(objects, old))
        after, conflicts = landing.merged(objects, work, head, lock.ignore_rules)
        if conflicts:
            raise NotLanded(f"the change rests on your uncommitted work in {listed(conflicts)}")
        pairs = objects.tree(head).compared_with(objects.tree(after))
        files = {path: entry for path, (_, entry) in pairs.items()}
        earlier = state.delivery.commit[1] if state.delivery.commit else None
        message = _commit_message(stream.name, state, env)
        try:
            made = commit_on(root, branch, parent, files, objects.get, message, earlier)
        except (GitError, OSError) as error:
            raise NotLanded(f"no commit was made on {branch}: {error}") from error
    stream.append(events.Committed(parent=parent, commit=made))


def _commit_message(run: str, state: RunState, env: Mapping[str, str]) -> str:
    """Write the commit message for a run, with its secrets masked."""
    task = "\n\n".join(dict.fromkeys(filter(None, [state.task, state.turns.message]))).strip()
    subject = one_line(task.partition("\n")[0], 72)
    ending = f"{state.end.label}: {state.end.reason}" if state.end else "The run did not end."
    checks = "\n".join(
        f"- {v.status}: {v.name} ({one_line(v.summary, 300)})" for v in state.verdicts
    )
    parts = [
        subject,
        "" if task == subject else task,
        ending,
        checks,
        f"Gungnir-Run: {short_id(run)}",
    ]
    typed = variables_in_prose([task, *(check.subject for check in state.terms.checks)])
    secrets = Secrets.known(Path(state.workspace), env, typed)
    return secrets.masked_output("\n\n".join(filter(None, parts)).replace("\0", "")) + "\n"
