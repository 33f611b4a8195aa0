"""An agent's session, which has one run for each worktree of the project that it works in.

| Event | Goes to |
|---|---|
| A prompt, a compaction, the end of a task | The run of the folder that the agent is in |
| A worktree is entered, or a new one moved into | Its run, which joins the turn |
| A stop | The run of the folder that the agent is in, and every other run whose turn is open |
| The prompt `gungnir accept` | Each run with items to review. The model is not asked |
| A fork | The fork goes on with the run that left unproven work in the folder, if one did |
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from gungnir_loop.commands.hook.agent_run import AgentRun, open_agent_stream
from gungnir_loop.commands.hook.background_baseline import start_baselines
from gungnir_loop.commands.hook.dialects import Dialect
from gungnir_loop.commands.hook.protocol import AgentEvent, EventKind, HookOptions, HookReply
from gungnir_loop.commands.hook.worktrees import (
    checkouts_of,
    contract_folder,
    project_around,
    was_created_since,
)
from gungnir_loop.contract.model import PROJECT_FILE
from gungnir_loop.file_lock import FileLock
from gungnir_loop.home import default_home
from gungnir_loop.judge.feedback import SENDER
from gungnir_loop.ledger.history import AGENT_PREFIX, join_run, run_of, runs_in
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.place import Place
from gungnir_loop.text import printable


def handle_in_session(
    dialect: Dialect, event: AgentEvent, options: HookOptions, env: Mapping[str, str]
) -> HookReply:
    """Record an event in the runs that it concerns, and return their joint reply."""
    home, folder = default_home(env), event.folder.resolve()
    project = project_around(folder)
    with Ledger(home, env) as ledger:
        name = run_of(ledger, _run_name(dialect.name, event.session))
        if not ledger.has(name):
            if event.kind is EventKind.FORKED and project:
                _join_unproven_run(ledger, name, project)
            if event.kind not in (EventKind.PROMPT, EventKind.STOP):
                return HookReply()
            if options.for_user and not (project and _has_contract(project, options.contract)):
                return HookReply()
        with _session_lock(home, name) as lock:
            lock.acquire()  # An agent need not wait for one hook before it starts the next.
            session = _Session(ledger, name, Place(project or folder, home, env), options.contract)
            return session.handle(event, dialect.repeats_brief)


def _run_name(*parts: str) -> str:
    return AGENT_PREFIX + hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _has_contract(project: Path, file: str | None) -> bool:
    return (contract_folder(project, file) / (file or PROJECT_FILE)).exists()


def _session_lock(home: Path, name: str) -> FileLock:
    locks = home / "gungnir" / "hooks"
    for folder in (locks.parent, locks):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(locks / name, create=True)


def _join_unproven_run(ledger: Ledger, fork: str, project: Path) -> None:
    """Let a fork go on with the run that left the folder as it is, if that work is unproven.

    No agent says which session it has forked, but the work lies in the folder whichever it was.
    """
    names = (name for name in runs_in(ledger, project) if name.startswith(AGENT_PREFIX))
    streams = [open_agent_stream(ledger, name) for name in names]
    streams = [each for each in streams if Path(each.state.workspace) == project]
    streams.sort(key=lambda each: each.state.work.last_seen, reverse=True)
    for stream in streams:
        if stream.state.left_at != streams[0].state.left_at:
            return
        if not stream.state.is_settled or stream.state.pending_items:
            join_run(ledger, fork, stream.name)
            return


class _Session:
    def __init__(self, ledger: Ledger, name: str, here: Place, contract_file: str | None) -> None:
        """Open the session's runs. `here` is the project that the agent's folder lies in."""
        self._here = here.root

        def open_run(run: str, root: Path) -> AgentRun:
            stream = open_agent_stream(ledger, run)
            place = Place(Path(stream.state.workspace or root), here.home, here.env)
            return AgentRun(ledger, stream, place, contract_file)

        first = open_run(name, here.root)
        self._current = first
        self._runs = [first] if first.has_begun else []
        if not first.has_begun:
            return
        # A worktree that the session began in may have been removed since.
        checkouts = checkouts_of(first.place.root if first.place.root.is_dir() else here.root)
        holders = [top for top in checkouts if here.root.is_relative_to(top)]
        current = checkouts[max(holders, key=lambda top: len(top.parts))] if holders else None
        for root in checkouts.values():
            run = _run_name(name, str(root))
            if root != first.place.root and (root == current or ledger.has(run)):
                self._runs.append(open_run(run, root))
                if root == current:
                    self._current = self._runs[-1]

    def handle(self, event: AgentEvent, repeats_brief: bool) -> HookReply:
        """Pass the event to the runs that it concerns, and return the reply for the agent."""
        current = self._current
        match event.kind:
            case EventKind.PROMPT:
                return self._prompt(event.text, repeats_brief)
            case EventKind.STOP:
                return self._stop(event.text)
            case EventKind.COMPACTED:
                return HookReply(to_model=current.brief)
            case EventKind.TASK_ENDED:
                current.note_ended_task()
            case EventKind.ENTERED_WORKTREE:
                self._join_turn()
            case EventKind.CHANGED_FOLDER:
                # The agent may only be looking at an older worktree, which is someone else's.
                if was_created_since(current.place.root, self._turn_start()):
                    self._join_turn()
        return HookReply()

    def _prompt(self, message: str, repeats_brief: bool) -> HookReply:
        """Give the user's message to the current run, and start taking its baselines.

        The message `gungnir accept` accepts what waits for review instead, and a notice of our
        own is ignored.
        """
        current = self._current
        if self._runs and message.lstrip().startswith(SENDER):
            return HookReply()  # It is our own notice, so the turn goes on.
        if message.strip().strip("`").lower() == "gungnir accept":
            waiting = [run for run in self._runs if run.state.pending_items] or [current]
            answer = "; ".join(run.accept() for run in waiting)
            return HookReply(printable(f"[Gungnir] {answer}"), takes_prompt=True)
        reply = current.prompt(message)
        start_baselines(current.stream.name, current.state, current.place)
        if repeats_brief and current.brief not in reply.to_model:
            return reply._replace(to_model=f"{reply.to_model}\n{current.brief}".strip())
        return reply

    def _stop(self, last_words: str) -> HookReply:
        """Have each run that takes part in this turn answer the stop, and merge the replies."""
        self._join_turn()
        current = self._current
        others = [run for run in self._runs if run is not current and run.is_in_a_turn]
        runs = [*(run for run in others if run.place.root.is_dir()), current]
        replies = [run.stop(last_words) for run in runs]
        if len(self._runs) > 1:
            replies = [_located(reply, run) for reply, run in zip(replies, runs, strict=True)]
        reply = _joined(replies)
        if not reply.to_user and project_around(self._here) not in (None, current.place.root):
            judged = f"this session is judged in {current.place.root}"
            return HookReply(f"[Gungnir] {judged}, and nothing in {self._here} is")
        return reply

    def _join_turn(self) -> None:
        """Open the turn in the agent's folder, if its prompt came while the agent was elsewhere."""
        current, begun = self._current, [run for run in self._runs if run.has_begun]
        if not begun or current.is_in_a_turn:
            return
        since = self._turn_start()
        has_open_turn = any(run.is_in_a_turn for run in begun)
        if not current.has_begun or (has_open_turn and current.state.work.last_seen < since):
            current.join_turn(max(begun, key=lambda run: run.asked_at), since)

    def _turn_start(self) -> float:
        """Return when the open turn began, or else when the last one ended."""
        begun = [run for run in self._runs if run.has_begun]
        if open_since := [run.asked_at for run in begun if run.is_in_a_turn]:
            return min(open_since)
        return max(run.state.work.last_seen for run in begun)


def _located(reply: HookReply, run: AgentRun) -> HookReply:
    where = f"\nThis is about {run.place.root}."
    return reply._replace(
        to_user=reply.to_user and reply.to_user + where,
        to_model=reply.to_model and reply.to_model + where,
    )


def _joined(replies: Sequence[HookReply]) -> HookReply:
    """Merge the replies of several runs into one.

    It is marked unproven only if one of them is, and none has anything for the model.
    """
    to_model = "\n\n".join(each.to_model for each in replies if each.to_model)
    unproven = [each for each in replies if each.is_unproven]
    return HookReply(
        to_user="\n".join(each.to_user for each in replies if each.to_user),
        to_model=to_model,
        is_unproven=bool(unproven) and not to_model,
        may_repeat=all(each.may_repeat for each in unproven),
    )
