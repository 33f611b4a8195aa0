"""Another agent's session, recorded as a run by the rules of `ledger/turns.py`.

| Event | What follows |
|---|---|
| A prompt | A new turn. The user's edits since the last stop are set apart |
| A prompt, and the last turn had no stop | All that changed counts as the agent's, to be judged |
| A prompt that is our own notice | Nothing: the turn goes on |
| The prompt `gungnir accept` | What needs review is accepted, and the model is not asked |
| A stop that says `Blocked:` | The turn ends, and no check runs |
| A stop, and nothing changed | It was a question. No check runs, and nothing slow is imported |
| A stop | A claim |
| A stop after the turn's end | If files changed, a turn of its own with no message |
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.hook.answering import cause_of, not_judged
from gungnir_loop.commands.hook.protocol import AgentEvent, HookReply
from gungnir_loop.contract.model import PROJECT_FILE, Contract
from gungnir_loop.contract.project_file import announcement, was_edited
from gungnir_loop.errors import UsageError
from gungnir_loop.home import default_home
from gungnir_loop.judge import feedback
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.ledger import events, review, turns
from gungnir_loop.ledger.decision import declared_blocked
from gungnir_loop.ledger.history import AGENT_PREFIX, short_id
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream, name_of
from gungnir_loop.masking import Secrets
from gungnir_loop.place import Place
from gungnir_loop.results import End, Outcome, StopCondition
from gungnir_loop.text import printable
from gungnir_loop.workspace.journal import recover
from gungnir_loop.workspace.snapshots import Snapshots

_MESSAGE_CHARS = 1000
_INTERRUPTED = End(Outcome.CANCELLED, StopCondition.ABORT, "a new prompt came before it was judged")
_CONTRACT_EDITED = "the contract's file changed during a turn, so the earlier one stays in force"


def attend(agent: str, event: AgentEvent, file: str | None, env: Mapping[str, str]) -> HookReply:
    home = default_home(env)
    name = AGENT_PREFIX + hashlib.sha256(ascii((agent, event.session)).encode()).hexdigest()[:32]
    with Ledger(home, env) as ledger:
        stream = _from_the_last_old_state(ledger, name)
        here = project_around(event.folder.resolve())
        root = Path(stream.state.workspace or here or event.folder.resolve())
        recover(root, home)
        run = AgentRun(stream, Place(root, home, env), file)
        reply = run.stop(event.text) if event.is_stop else run.prompt(event.text)
    if event.is_stop and not reply.to_user and here not in (None, root):
        return HookReply(f"[Gungnir] this session is judged in {root}, and nothing in {here} is")
    return reply


def _from_the_last_old_state(ledger: Ledger, name: str) -> Stream[RunState]:
    """Turns that are settled are skipped, or a long session would slow every prompt."""
    stream = Stream(ledger, name, fold, RunState(session=name))
    if start := ledger.last_with(name, name_of(events.Asked), "seal"):
        first = fold(stream.state, next(ledger.read(name)))
        stream.state = first._replace(turns=first.turns._replace(accepted="earlier"))
        stream.length = start
    return stream.catch_up()


def project_around(folder: Path) -> Path | None:
    marks = (PROJECT_FILE, ".git")
    above = (folder, *folder.parents)
    return next((each for each in above if any((each / mark).exists() for mark in marks)), None)


@attrs.frozen
class AgentRun:
    """A run whose work another agent does. Each call of a hook takes it up from the ledger."""

    stream: Stream[RunState]
    place: Place
    file: str | None
    """The contract file that the user gave in place of the project's."""

    @property
    def state(self) -> RunState:
        return self.stream.state

    def record(self, event: events.RunEvent) -> None:
        self.stream.append(event, self.state.usage.seconds)

    def warn(self, *texts: str) -> None:
        for text in texts:
            self.record(events.Warned(text))

    def prompt(self, message: str) -> HookReply:
        if self.state.contract is not None and message.lstrip().startswith(feedback.SENDER):
            return HookReply()
        if message.strip().strip("`").lower() == "gungnir accept":
            return HookReply(printable(f"[Gungnir] {self._accept()}"))
        message = self._masked(message)[:_MESSAGE_CHARS]
        root, home = self.place.root, self.place.home
        if self.state.contract is None:
            contract = self._read_contract()
            self.record(
                events.Locked(contract, str(root), take_lock(contract, root, home), message)
            )
            return self._announce()
        is_acceptance_news = self.state.review.is_acceptance_news
        if self.state.left_at is None:
            self._close_unstopped()
        if edits := turns.handed_back(self.state, home):
            self.record(edits)
        try:
            changed = self._changed_by_the_user()
        except UsageError as error:
            self.record(turns.asked(self.state, home, message))
            return self._fail(error)
        asked = turns.asked(self.state, home, message, changed)
        self.record(asked._replace(contract=asked.contract or changed))
        reply = self._announce() if changed else HookReply()
        if is_acceptance_news:
            return reply._replace(to_model=f"{feedback.ACCEPTED}\n{reply.to_model}".strip())
        return reply

    def _accept(self) -> str:
        """Accept what waits for review, and return the answer for the user."""
        by = review.user_name(self.place.env)
        try:
            event = review.acceptance(self.stream.name, self.state, self.place.home, by)
        except UsageError as error:
            return str(error)
        self.record(event)
        return f"accepted: {event.summary}"

    def stop(self, last_words: str) -> HookReply:
        if self.state.contract is None:
            self._read_contract()  # its fault is the likeliest cause
            raise UsageError("no old state was taken at the prompt; the next turn will be judged")
        now, end = self._snapshot(), self.state.end
        if end is not None and self.state.left_at is None:  # its prompt met a fault
            self.record(events.SnapshotSaved(snapshot=now))
            return not_judged(end.reason)
        edited = self._note_an_edited_contract()
        if end is not None:
            if now == self.state.left_at and not edited:
                return HookReply()
            self.record(turns.unasked(self.state))
        answer = self._masked(last_words)
        self.record(events.Replied(agent=self.stream.name, answer=answer))
        if blocked := declared_blocked(answer):
            self.end(blocked, now)
            return HookReply(f"[Gungnir] {blocked.label}: {blocked.reason}", is_unproven=True)
        if not edited and self._is_a_question(now):
            self.end(turns.QUESTION_ANSWERED, now)
            again = f"gungnir check {short_id(self.stream.name)}"
            still = f"[Gungnir] earlier work has still not passed. To judge it again: {again}"
            return HookReply("" if self.state.is_settled else still)
        try:
            from gungnir_loop.commands.hook.claim import handle_claim  # slow to import

            reply = handle_claim(self, has_worked=now != self.state.work.snapshot)
        except Exception as error:
            reply = self._fail(error)
            self.record(events.SnapshotSaved(snapshot=now))
        return reply._replace(may_repeat=not self.state.turns.message)

    def end(self, end: End, snapshot: str) -> None:
        self.record(events.SnapshotSaved(snapshot=snapshot))
        self.record(end)

    def _is_a_question(self, now: str) -> bool:
        """Work that an earlier turn left with no verdict is judged all the same."""
        state = self.state
        if state.claim.is_judged or now != state.work.stretch_start:
            return False
        last = state.turns.earlier[-1].end if state.turns.earlier else None
        was_cut_short = last is not None and last.outcome in (Outcome.CANCELLED, Outcome.ERROR)
        return not was_cut_short or (state.lock is not None and now == state.lock.snapshot)

    def _close_unstopped(self) -> None:
        """Nothing tells the agent's last edits from the user's, so `undo` leaves them all."""
        now, known = self._snapshot(), self.state.work.snapshot or self.state.work.stretch_start
        assert known is not None
        doubtful = Snapshots(self.place.root, self.place.home).differences(known, now)
        self.record(events.UserEdited(paths=tuple(doubtful), snapshot=now))
        if self.state.end is None:
            self._note_an_edited_contract()
        self.end(self.state.end or _INTERRUPTED, now)

    def _note_an_edited_contract(self) -> bool:
        """True only the first time."""
        if _CONTRACT_EDITED in self.state.warnings or self._contract_awaits_review():
            return False
        if edited := was_edited(self.state.terms.source, self.place.root):
            self.record(events.Warned(text=_CONTRACT_EDITED))
        return edited

    def _changed_by_the_user(self) -> Contract | None:
        state = self.state
        may_be_the_agents = _CONTRACT_EDITED in state.warnings and not state.is_settled
        if may_be_the_agents or self._contract_awaits_review():
            return None
        return self._read_contract() if was_edited(state.terms.source, self.place.root) else None

    def _contract_awaits_review(self) -> bool:
        source, pending = self.state.terms.source, self.state.pending_items
        return source is not None and any(each.item.subject == source.path for each in pending)

    def _read_contract(self) -> Contract:
        from gungnir_loop.commands.hook.contract import hook_contract  # slow to import

        return hook_contract(self.place.root, self.file, self.place.env)

    def _announce(self) -> HookReply:
        from gungnir_loop.judge.warnings import lock_warnings  # seldom needed

        contract, lock = self.state.terms, self.state.lock
        assert lock is not None
        lines = [f"[Gungnir] {announcement(contract, self.file or PROJECT_FILE)}"]
        lines += map(printable, lock_warnings(contract, lock, self.place.root))
        return HookReply("\n".join(lines), feedback.brief(contract) or "")

    def _snapshot(self) -> str:
        lock, root, home = self.state.lock, self.place.root, self.place.home
        assert lock is not None
        if lock.snapshot is not None:
            lock = take_lock(self.state.terms, root, home, ignore_rules=lock.ignore_rules)
        if lock.snapshot is None:
            raise NoSnapshot(f"no snapshot could be taken: {lock.no_snapshot}")
        return lock.snapshot

    def _fail(self, error: Exception) -> HookReply:
        end = End(Outcome.ERROR, StopCondition.BLOCKED, cause_of(error))
        self.record(end)
        return not_judged(end.reason)

    def _masked(self, text: str) -> str:
        return Secrets.known(self.place.root, self.place.env).masked(text)
