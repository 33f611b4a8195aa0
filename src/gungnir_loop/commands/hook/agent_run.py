"""Another agent's work in one folder, recorded as a run by the rules of `ledger/turns.py`.

| Event | What follows |
|---|---|
| A prompt | A new turn. The user's edits since the last stop are set apart |
| A prompt, and the last turn had no stop | All that changed counts as the agent's, to be judged |
| A stop that says `Blocked:` | The turn ends, and no check runs |
| A stop, and nothing changed | It was a question. No check runs, and nothing slow is imported |
| A stop | A claim |
| A stop after the turn's end | If files changed, a turn of its own with no message |
| The same, once a background task has woken the agent | If files changed, the same turn goes on |
"""

import attrs

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.commands.hook.protocol import HookReply, describe_error, not_judged
from gungnir_loop.commands.hook.worktrees import rebuild_lock, was_created_since, was_written_since
from gungnir_loop.contract.model import PROJECT_FILE, Contract
from gungnir_loop.contract.project_file import describe_checks_in_use, was_edited
from gungnir_loop.errors import GungnirError, UsageError
from gungnir_loop.judge import feedback
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.ledger import events, review, turns
from gungnir_loop.ledger.decision import Objection, decide, declared_blocked
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.run_fold import fold
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.ledger.stream import Stream, decode, name_of
from gungnir_loop.masking import Secrets
from gungnir_loop.place import Place
from gungnir_loop.results import End, Outcome, StopCondition
from gungnir_loop.text import printable
from gungnir_loop.workspace.journal import recover
from gungnir_loop.workspace.snapshots import Snapshots

_MESSAGE_CHARS = 1000
_INTERRUPTED = End(Outcome.CANCELLED, StopCondition.ABORT, "a new prompt came before it was judged")
_CONTRACT_EDITED = "the contract's file changed during a turn, so the earlier one stays in force"


def open_agent_stream(ledger: Ledger, name: str) -> Stream[RunState]:
    """Fold a run from its last old state on, since settled turns would only slow each prompt."""
    stream = Stream(ledger, name, fold, RunState(session=name))
    if start := ledger.last_with(name, name_of(events.Asked), "seal"):
        first = fold(stream.state, next(ledger.read(name)))
        stream.state = first._replace(turns=first.turns._replace(accepted="earlier"))
        stream.length = start
    return stream.catch_up()


@attrs.frozen
class AgentRun:
    """A run whose work another agent does. Each call of a hook takes it up from the ledger."""

    ledger: Ledger
    stream: Stream[RunState]
    place: Place
    file: str | None
    """The contract file that the user gave in place of the project's."""

    @property
    def state(self) -> RunState:
        return self.stream.state

    @property
    def has_begun(self) -> bool:
        return self.state.contract is not None

    @property
    def is_in_a_turn(self) -> bool:
        return self.has_begun and self.state.end is None

    @property
    def brief(self) -> str:
        """Return the contract's terms in words for the model."""
        return (self.has_begun and feedback.brief(self.state.terms)) or ""

    @property
    def asked_at(self) -> float:
        """Return the time at which the latest turn began."""
        position = self.ledger.last_with(self.stream.name, name_of(events.Asked), "message")
        return next(self.ledger.read(self.stream.name, position or 0)).time

    def record(self, event: events.RunEvent) -> None:
        self.stream.append(event, self.state.usage.seconds)

    def warn(self, *texts: str) -> None:
        for text in texts:
            self.record(events.Warned(text))

    def prompt(self, message: str) -> HookReply:
        """Begin a turn, and announce the contract if it is new."""
        message = self._masked(message)[:_MESSAGE_CHARS]
        root, home = self.place.root, self.place.home
        recover(root, home)
        if self.state.contract is None:
            contract = self._read_contract()
            self.record(
                events.Locked(contract, str(root), take_lock(contract, root, home), message)
            )
            return self._announce()
        is_acceptance_news = self.state.review.is_acceptance_news
        if self.state.left_at is None:
            self._close_interrupted_turn()
        if edits := turns.handed_back(self.state, home):
            self.record(edits)
        try:
            changed = self._contract_edited_by_the_user()
        except UsageError as error:
            self.record(turns.asked(self.state, home, message))
            return self._fail(error)
        asked = turns.asked(self.state, home, message, changed)
        self.record(asked._replace(contract=asked.contract or changed))
        reply = self._announce() if changed else HookReply()
        if is_acceptance_news:
            return reply._replace(to_model=f"{feedback.ACCEPTED}\n{reply.to_model}".strip())
        return reply

    def accept(self) -> str:
        """Accept what waits for review, and return the answer for the user."""
        by = review.user_name(self.place.env)
        try:
            event = review.acceptance(self.stream.name, self.state, self.place.home, by)
        except UsageError as error:
            return str(error)
        self.record(event)
        return f"accepted: {event.summary}"

    def join_turn(self, other: "AgentRun", since: float) -> None:
        """Take part in a turn that began in another worktree at the time `since`."""
        root, message = self.place.root, other.state.turns.message
        recover(root, self.place.home)
        if self.has_begun:
            changed = self._changed_since_last_seen()
            if not any(was_written_since(root / path, since) for path in changed):
                self.prompt(message)
                return
            self.record(turns.unasked(self.state)._replace(message=message))
        else:
            contract = turns.without_baselines(other.state.terms)
            lock, changed = rebuild_lock(contract, self.place, since)
            # A contract that was edited here in this turn is the work's, and sets no rules.
            is_as_it_was = (self.file or PROJECT_FILE) not in changed
            if is_as_it_was and (own := self._read_contract()).source != contract.source:
                contract, (lock, changed) = own, rebuild_lock(own, self.place, since)
            self.record(events.Locked(contract, str(root), lock, message))
            if was_created_since(root, since):
                return
        # These files may hold older edits of the user's too, so `undo` leaves them.
        self.record(events.UserEdited(paths=changed))

    def note_ended_task(self) -> None:
        """Record that a background task has woken the agent, so that its last turn may go on."""
        if self.state.left_at is None:
            return
        # Nothing tells the task's edits from the user's, so `undo` leaves them all.
        self.record(events.UserEdited(paths=self._changed_since_last_seen()))
        self.record(events.Notified(agent=self.stream.name, kind=events.Notice.JOB))

    def stop(self, last_words: str) -> HookReply:
        """Judge the turn's work, unless it changed no file."""
        recover(self.place.root, self.place.home)
        if self.state.contract is None:
            self._read_contract()  # Its fault is the likeliest cause.
            raise UsageError("no old state was taken at the prompt; the next turn will be judged")
        now, end = self._snapshot(), self.state.end
        if end is not None and self.state.left_at is None:  # Its prompt met a fault.
            self.record(events.SnapshotSaved(snapshot=now))
            return not_judged(end.reason)
        edited = self._note_an_edited_contract()
        if end is not None:
            if now == self.state.left_at and not edited:
                return HookReply()
            self.record(events.TurnStarted(0) if self._was_woken() else turns.unasked(self.state))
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
            reply = self._handle_claim(has_worked=now != self.state.work.snapshot)
        except Exception as error:
            reply = self._fail(error)
            self.record(events.SnapshotSaved(snapshot=now))
        return reply._replace(may_repeat=not self.state.turns.message)

    def end(self, end: End, snapshot: str) -> None:
        """End the turn, which left the files as in `snapshot`."""
        self.record(events.SnapshotSaved(snapshot=snapshot))
        self.record(end)

    def _handle_claim(self, has_worked: bool) -> HookReply:
        """Judge the agent's work, and either send it back or end its turn."""
        from gungnir_loop.commands.hook.claim import judge_stop  # slow to import

        name = self.stream.name
        self.record(events.Claimed(kind="answer", follows_work=has_worked))
        judgement = judge_stop(self, name, self.place, self.asked_at)
        if judgement.snapshot is None:
            raise GungnirError(outcome_of(judgement.verdicts).reason)
        decision = decide(self.state)
        if isinstance(decision, Objection):
            self.record(events.Notified(agent=name, kind=decision.kind, text=decision.text))
            why = outcome_of(judgement.verdicts).reason
            return HookReply(printable(f"[Gungnir] sent back; {why}"), decision.text)
        self.end(decision, judgement.snapshot)
        return HookReply(self._verdict(decision), is_unproven=decision.outcome is Outcome.UNPROVEN)

    def _verdict(self, end: End) -> str:
        """Word a turn's ending for the user."""
        state = self.state
        lines = [f"[Gungnir] {review.verdict_text(end, state, 'send the message gungnir accept')}"]
        lines += (text for verdict in state.verdicts for text in verdict.warnings)
        if not state.is_settled:
            lines.append(f"The evidence: gungnir status {short_id(self.stream.name)}")
        return printable("\n".join(lines))

    def _is_a_question(self, now: str) -> bool:
        """Tell whether the turn changed nothing, and no earlier one left work with no verdict."""
        state = self.state
        if state.claim.is_judged or now != state.work.stretch_start:
            return False
        last = state.turns.earlier[-1].end if state.turns.earlier else None
        was_cut_short = last is not None and last.outcome in (Outcome.CANCELLED, Outcome.ERROR)
        return not was_cut_short or (state.lock is not None and now == state.lock.snapshot)

    def _close_interrupted_turn(self) -> None:
        """End a turn that had no stop. Its last edits may be the user's, so `undo` leaves them."""
        now = self._snapshot()
        self.record(events.UserEdited(paths=self._changed_since_last_seen(now), snapshot=now))
        if self.state.end is None:
            self._note_an_edited_contract()
        self.end(self.state.end or _INTERRUPTED, now)

    def _changed_since_last_seen(self, now: str | None = None) -> tuple[str, ...]:
        """Return the paths that differ from the last recorded snapshot."""
        known = self.state.work.snapshot or self.state.work.stretch_start
        assert known is not None
        snapshots = Snapshots(self.place.root, self.place.home)
        return tuple(snapshots.differences(known, now or self._snapshot()))

    def _was_woken(self) -> bool:
        """Tell whether the last event is the end of a background task."""
        last = decode(next(self.ledger.read(self.stream.name, self.stream.length - 1)))
        return isinstance(last, events.Notified) and last.kind is events.Notice.JOB

    def _note_an_edited_contract(self) -> bool:
        """Record that the contract's file was edited in a turn, and return True if that is news."""
        if _CONTRACT_EDITED in self.state.warnings or self._contract_awaits_review():
            return False
        if edited := was_edited(self.state.terms.source, self.place.root):
            self.record(events.Warned(text=_CONTRACT_EDITED))
        return edited

    def _contract_edited_by_the_user(self) -> Contract | None:
        """Return the new contract, if its file has changed and the edit is surely the user's."""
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
        """Tell the user which contract is in force, and the model its terms."""
        from gungnir_loop.judge.warnings import lock_warnings  # seldom needed

        contract, lock = self.state.terms, self.state.lock
        assert lock is not None
        lines = [f"[Gungnir] {describe_checks_in_use(contract, self.file or PROJECT_FILE)}"]
        lines += map(printable, lock_warnings(contract, lock, self.place.root))
        return HookReply("\n".join(lines), self.brief)

    def _snapshot(self) -> str:
        lock, root, home = self.state.lock, self.place.root, self.place.home
        assert lock is not None
        if lock.snapshot is not None:
            lock = take_lock(self.state.terms, root, home, ignore_rules=lock.ignore_rules)
        if lock.snapshot is None:
            raise NoSnapshot(f"no snapshot could be taken: {lock.no_snapshot}")
        return lock.snapshot

    def _fail(self, error: Exception) -> HookReply:
        """End the turn as not judged."""
        end = End(Outcome.ERROR, StopCondition.BLOCKED, describe_error(error))
        self.record(end)
        return not_judged(end.reason)

    def _masked(self, text: str) -> str:
        return Secrets.known(self.place.root, self.place.env).masked(text)
