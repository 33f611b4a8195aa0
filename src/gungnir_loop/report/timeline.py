"""A run's events, arranged as what a reader wants to see: steps, rounds of checks and marks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar, TypeAlias

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.ledger import events
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.formats import read_events
from gungnir_loop.ledger.store import Event
from gungnir_loop.results import End, Verdict
from gungnir_loop.routing import Mode
from gungnir_loop.routing.hysteresis import HOLD_RULE
from gungnir_loop.text import listed

_LONGEST_UNFOLDED = 10
_KEPT_AT_EACH_END = 2
_NOTICES = {
    Notice.REFUSAL: "Claim refused",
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
    mode: Mode | None
    subagent: int | None
    """Subagents are numbered as they first appear. Their modes are not recorded."""
    tokens: int | None = None
    """None if no reply came."""
    answer: str = ""
    failure: str | None = None
    calls: Sequence[str] = ()


@attrs.frozen(kw_only=True)
class Round:
    shape: ClassVar[str] = "round"
    at: float
    number: int
    mode: Mode | None
    claim: str
    after_step: int
    attempt: int = 1
    workspace_state: str | None
    verdicts: Sequence[Verdict]

    @property
    def status(self) -> Status:
        present = {verdict.status for verdict in self.verdicts}
        worst_first = (Status.FAIL, Status.INCONCLUSIVE, Status.OPEN)
        return next((status for status in worst_first if status in present), Status.PASS)


@attrs.frozen(kw_only=True)
class Mark:
    shape: ClassVar[str] = "mark"
    at: float
    number: int
    kind: str
    title: str
    detail: str = ""
    text: str = ""
    mode: Mode | None = None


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
    """Takes only events that the fold has accepted."""

    def __init__(self, rows: Iterable[Event]) -> None:
        self.entries: list[Entry] = []
        self.steps: list[Step] = []
        self.rounds: list[Round] = []
        self.refusals: list[Refusal] = []
        self.first_warnings: set[str] = set()
        """Those from before the first request, which the work may have answered."""
        self._attempt = self._attempts = 1
        self._snapshot: str | None = None
        self._mode: Mode | None = None
        self._claim = ""
        self._subagents: dict[str, int] = {}
        self._latest: dict[str, Step] = {}
        for event, row in read_events(rows):
            self._take(event, row.data.get("elapsed", 0))

    def folded(self) -> Iterator[Entry | Fold]:
        for uneventful, group in groupby(self.entries, _is_uneventful):
            stretch = list(group)
            if uneventful and len(stretch) > _LONGEST_UNFOLDED:
                yield from stretch[:_KEPT_AT_EACH_END]
                yield Fold(stretch[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END])
                yield from stretch[-_KEPT_AT_EACH_END:]
            else:
                yield from stretch

    def _take(self, event: events.RunEvent, at: float) -> None:
        match event:
            case events.Requested():
                self._request(event.agent, event.is_subagent, at)
            case events.Replied() if step := self._latest.get(event.agent):
                step.tokens = event.input_tokens + event.output_tokens
                step.answer, step.failure = event.answer or "", event.failure
            case events.CallsFinished() if step := self._latest.get(event.agent):
                step.calls = event.labels
            case events.Claimed():
                self._claim = event.kind
            case events.Judged():
                self._round(event, at)
                self._saved(event.snapshot)
            case events.Warned() if not self.steps:
                self.first_warnings.add(event.text)
            case events.SnapshotSaved():
                self._saved(event.snapshot)
            case events.AttemptSwitched():
                self._switch_attempt(event.number, event.model, at)
            case events.ModeSwitched():
                self._mode = event.mode
                title = f"{'Switched to' if event.previous else 'Started in'} {self._mode}"
                self._mark(at, "switch", title, detail=event.rule, mode=self._mode)
            case events.ModeHeld() if event.rule == HOLD_RULE:
                spent = "the turn's switches are spent"
                self._mark(at, "hold", f"Held in {self._mode}", detail=spent, mode=self._mode)
            case events.Notified():
                kind = "refusal" if event.kind is Notice.REFUSAL else "notice"
                subagent = self._subagents.get(event.agent)
                detail = f"subagent {subagent}" if subagent else ""
                self._mark(at, kind, _NOTICES[event.kind], detail=detail, text=event.text)
                if event.kind in (Notice.REFUSAL, Notice.QUESTION):
                    self._refused(event.text)
            case events.Waited():
                self._mark(at, "wait", f"Waiting for {event.subject}")
            case events.TurnStarted() if self.entries and not _starts_an_attempt(self.entries[-1]):
                self._mark(at, "turn", f"Turn {event.turn}")
            case events.Locked() if self.entries:
                self._mark(at, "contract", "A new contract is locked")
            case events.Asked():
                self._mark(at, "turn", "A new message", detail=event.message)
            case events.HandedBack() if event.paths:
                self._mark(at, "turn", "Your edits join the old state", detail=listed(event.paths))
            case events.Rechecked():
                title = f"{event.command}: {event.outcome}"
                self._mark(at, event.outcome, title, detail=event.reason)
            case events.MergeJudged(end=end):
                title = f"Judged again as it would land: {end.label}"
                self._mark(at, end.outcome, title, detail=end.reason)
            case events.LimitsChanged():
                self._mark(at, "contract", "The limits are changed")
            case End():
                self._mark(at, event.outcome, event.outcome.capitalize(), detail=event.reason)

    def _request(self, agent: str, is_subagent: bool, at: float) -> None:
        if is_subagent:
            self._subagents.setdefault(agent, len(self._subagents) + 1)
        self._latest[agent] = step = Step(
            at=at,
            number=len(self.steps) + 1,
            mode=None if is_subagent else self._mode,
            subagent=self._subagents.get(agent),
        )
        self.steps.append(step)
        self.entries.append(step)

    def _round(self, judged: events.Judged, at: float) -> None:
        checked = Round(
            at=at,
            number=len(self.rounds) + 1,
            mode=self._mode,
            claim=self._claim,
            after_step=len(self.steps),
            attempt=self._attempt,
            workspace_state=judged.digest,
            verdicts=judged.verdicts,
        )
        self.rounds.append(checked)
        self.entries.append(checked)

    def _refused(self, text: str) -> None:
        self.refusals.append(
            Refusal(
                round=len(self.rounds), attempt=self._attempt, text=text, snapshot=self._snapshot
            )
        )

    def _saved(self, snapshot: str | None) -> None:
        self._snapshot = snapshot
        for refusal in self.refusals[-1:]:
            if refusal.attempt == self._attempt and refusal.next_snapshot is None:
                refusal.next_snapshot = snapshot

    def _switch_attempt(self, number: int, model: str | None, at: float) -> None:
        what = "starts afresh" if number > self._attempts else "is put back"
        self._attempt, self._attempts, self._mode = number, max(number, self._attempts), None
        self._mark(at, "attempt", f"Attempt {number} {what}", detail=model or "")

    def _mark(self, at: float, kind: str, title: str, **details: Any) -> None:
        self.entries.append(
            Mark(at=at, number=len(self.entries), kind=kind, title=title, **details)
        )


def _starts_an_attempt(entry: Entry) -> bool:
    return isinstance(entry, Mark) and entry.kind == "attempt"


def _is_uneventful(entry: Entry) -> bool:
    return isinstance(entry, Step) and not entry.failure and not entry.answer
