"""How a run ended."""

from enum import StrEnum
from typing import Any

import attrs

from gungnir_loop.checks import Status


class Outcome(StrEnum):
    PROVEN = "proven"
    COMPLETED = "completed"
    """The model finished, and nothing was to be checked."""
    UNPROVEN = "unproven"
    ERROR = "error"
    CANCELLED = "cancelled"


class StopCondition(StrEnum):
    """What the ending asks of the user."""

    PASS = "pass"
    REPLAN = "replan"
    SPLIT = "split"
    BLOCKED = "blocked"
    ABORT = "abort"


EXIT_CODES = {
    Outcome.PROVEN: 0,
    Outcome.COMPLETED: 0,
    Outcome.ERROR: 1,
    Outcome.UNPROVEN: 3,
    Outcome.CANCELLED: 130,
}


@attrs.frozen(kw_only=True)
class Verdict:
    name: str
    kind: str
    status: Status = attrs.field(converter=Status)
    summary: str = ""
    output: str = ""
    seconds: float = 0


@attrs.frozen(kw_only=True)
class Usage:
    """Over the whole session, with its subagents and retries."""

    steps: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def to_json(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"tokens": self.tokens}


@attrs.frozen(kw_only=True)
class RunResult:
    outcome: Outcome
    stop_condition: StopCondition
    reason: str
    session: str | None = None
    answer: str = ""
    checks: tuple[Verdict, ...] = ()
    usage: Usage = Usage()

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.outcome]

    def to_json(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"usage": self.usage.to_json()}
