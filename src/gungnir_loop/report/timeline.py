"""A run's events, arranged as what a reader wants to see: steps, rounds of checks and marks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import ClassVar, TypeAlias

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.ledger import events
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.store import Event
from gungnir_loop.results import End, Verdict
from gungnir_loop.routing.hysteresis import HOLD_RULE
from gungnir_loop.text import listed

_LONGEST_UNFOLDED = 10
_KEPT_AT_EACH_END = 2
_NOTICES = {
    Notice.REFUSAL: "Sent back to the model",
    Notice.REVIEW: "Asked to correct the answer's format",
    Notice.QUESTION: "Asked whether it stands by its work",
    Notice.BLANK: "Asked again after a blank answer",
    Notice.JOB: "Told of a job that is still running",
    Notice.STALL: "Warned of a stall",
    Notice.BAD_REPLY: "Asked again after a bad reply",
}


@attrs.define(kw_only=True)
class Step:
    """One model request, as the step limit counts them."""

    shape: ClassVar[str] = "step"
    at: float
    number: int
    subagent: int | None
    """Subagents are numbered as they first appear."""
    tokens: int | None = None
    """None if no reply came."""
    answer: str = ""
    failure: str | None = None
    calls: Sequence[str] = ()


@attrs.frozen(kw_only=True)
class Round:
    """One round of checks, and the claim that it judged."""

    shape: ClassVar[str] = "round"
    at: float
    number: int
    claim: str
    after_step: int
    attempt: int = 1
    workspace_state: str | None
    verdicts: Sequence[Verdict]

    @property
    def status(self) -> Status:
        """Return the worst status among the round's verdicts."""
        present = {verdict.status for verdict in self.verdicts}
        worst_first = (Status.FAIL, Status.INCONCLUSIVE, Status.OPEN)
        return next((status for status in worst_first if status in present), Status.PASS)


@attrs.frozen(kw_only=True)
class Mark:
    """Something that happened between steps, such as a notice or an ending."""

    shape: ClassVar[str] = "mark"
    at: float
    number: int
    kind: str
    title: str
    detail: str = ""
    text: str = ""


@attrs.define(kw_only=True)
class Refusal:
    """What the model was told of a round, and the workspace then and at the next snapshot."""

    round: int
    attempt: int
    text: str
    snapshot: str | None
    next_snapshot: str | None = None


@attrs.frozen
class Fold:
    """The middle of a long stretch in which nothing happened but steps."""

    shape: ClassVar[str] = "fold"
    steps: Sequence["Entry"]


Entry: TypeAlias = Step | Round | Mark


class Timeline:
    """A run's steps, rounds and marks, in order.

    It takes only events that the fold has accepted.
    """

    def __init__(self, rows: Iterable[Event]) -> None:
        self.entries: list[Entry] = []
        self.steps: list[Step] = []
        self.rounds: list[Round] = []
        self.refusals: list[Refusal] = []
        self.first_warnings: set[str] = set()
        """The warnings from before the first request, which the work may have answered."""
        self._attempt = self._attempts = 1
        self._snapshot: str | None = None
        self._claim = ""
        self._subagents: dict[str, int] = {}
        self._latest: dict[str, Step] = {}
        for event, row in read_events(rows):
            self._add_event(event, row.data.get("elapsed", 0))

    def folded(self) -> Iterator[Entry | Fold]:
        """Yield the entries, with the middle of each long run of plain steps as one `Fold`."""
        for uneventful, group in groupby(self.entries, _is_uneventful):
            stretch = list(group)
            if uneventful and len(stretch) > _LONGEST_UNFOLDED:
                yield from stretch[:_KEPT_AT_EACH_END]
                yield Fold(stretch[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END])
                yield from stretch[-_KEPT_AT_EACH_END:]
            else:
                yield from stretch

    def _add_event(self, event: events.RunEvent, at: float) -> None:
        """Add an event as a step, a round or a mark, or use it to complete an earlier entry."""
        match event:
            case events.Requested():
                self._add_step(event.agent, event.is_subagent, at)
            case events.Replied() if step := self._latest.get(event.agent):
                step.tokens = event.input_tokens + event.output_tokens
                step.answer, step.failure = event.answer or "", event.failure
            case events.CallsFinished() if step := self._latest.get(event.agent):
                step.calls = event.labels
            case events.Claimed():
                self._claim = event.kind
            case events.Judged():
                self._add_round(event, at)
                self._note_snapshot(event.snapshot)
            case events.Warned() if not self.steps:
                self.first_warnings.add(event.text)
            case events.SnapshotSaved():
                self._note_snapshot(event.snapshot)
            case events.AttemptSwitched():
                self._switch_attempt(event.number, event.model, at)
            case events.ModeSwitched():
                title = f"{'Switched to' if event.previous else 'Started in'} {event.mode} mode"
                self._add_mark(at, "mode", title)
            case events.ModeHeld() if event.rule == HOLD_RULE:
                why = "this turn has reached its limit of switches"
                self._add_mark(at, "mode", f"Held in {event.mode} mode", detail=why)
            case events.Notified():
                kind = "refusal" if event.kind is Notice.REFUSAL else "notice"
                subagent = self._subagents.get(event.agent)
                detail = f"subagent {subagent}" if subagent else ""
                self._add_mark(at, kind, _NOTICES[event.kind], detail=detail, text=event.text)
                if event.kind in (Notice.REFUSAL, Notice.QUESTION):
                    self._add_refusal(event.text)
            case events.Waited():
                self._add_mark(at, "wait", f"Waiting for {event.subject}")
            case events.TurnStarted() if self.entries and not _starts_an_attempt(self.entries[-1]):
                self._add_mark(at, "turn", f"The host begins its turn {event.turn}")
            case events.Locked() if self.entries:
                self._add_mark(at, "contract", "A new contract is locked")
            case events.Asked():
                self._add_mark(at, "turn", "A new message", detail=event.message)
            case events.HandedBack() if event.paths:
                self._add_mark(
                    at, "turn", "Your edits join the old state", detail=listed(event.paths)
                )
            case events.Rechecked():
                title = f"{event.command}: {event.end.label}"
                self._add_mark(at, event.end.label, title, detail=event.reason)
            case events.MergeJudged(end=end):
                title = f"Judged again as it would land: {end.label}"
                self._add_mark(at, end.label, title, detail=end.reason)
            case events.Accepted():
                self._add_mark(at, "accepted", "Accepted", detail=event.summary)
            case events.Landed():
                self._add_mark(at, "landed", "The work lands in the folder")
            case events.LimitsChanged():
                self._add_mark(at, "contract", "The limits are changed")
            case End():
                self._add_mark(at, event.label, event.label.capitalize(), detail=event.reason)

    def _add_step(self, agent: str, is_subagent: bool, at: float) -> None:
        """Add a step as the agent's latest, and number a subagent when it first appears."""
        if is_subagent:
            self._subagents.setdefault(agent, len(self._subagents) + 1)
        self._latest[agent] = step = Step(
            at=at,
            number=len(self.steps) + 1,
            subagent=self._subagents.get(agent),
        )
        self.steps.append(step)
        self.entries.append(step)

    def _add_round(self, judged: events.Judged, at: float) -> None:
        """Add a round of checks with its verdicts, tied to the latest claim and step."""
        checked = Round(
            at=at,
            number=len(self.rounds) + 1,
            claim=self._claim,
            after_step=len(self.steps),
            attempt=self._attempt,
            workspace_state=judged.digest,
            verdicts=judged.verdicts,
        )
        self.rounds.append(checked)
        self.entries.append(checked)

    def _add_refusal(self, text: str) -> None:
        """Remember a refusal or question to the model, with its round, attempt and snapshot."""
        self.refusals.append(
            Refusal(
                round=len(self.rounds), attempt=self._attempt, text=text, snapshot=self._snapshot
            )
        )

    def _note_snapshot(self, snapshot: str | None) -> None:
        """Remember the latest snapshot, which also shows what followed the last refusal."""
        self._snapshot = snapshot
        for refusal in self.refusals[-1:]:
            if refusal.attempt == self._attempt and refusal.next_snapshot is None:
                refusal.next_snapshot = snapshot

    def _switch_attempt(self, number: int, model: str | None, at: float) -> None:
        """Mark that a new attempt starts, or that an earlier one is put back."""
        what = "starts afresh" if number > self._attempts else "is put back"
        self._attempt, self._attempts = number, max(number, self._attempts)
        self._add_mark(at, "attempt", f"Attempt {number} {what}", detail=model or "")

    def _add_mark(self, at: float, kind: str, title: str, detail: str = "", text: str = "") -> None:
        self.entries.append(
            Mark(at=at, number=len(self.entries), kind=kind, title=title, detail=detail, text=text)
        )


def _starts_an_attempt(entry: Entry) -> bool:
    return isinstance(entry, Mark) and entry.kind == "attempt"


def _is_uneventful(entry: Entry) -> bool:
    return isinstance(entry, Step) and not entry.failure and not entry.answer
