"""One HTML page with no script, and nothing to fetch."""

from collections.abc import Callable
from datetime import datetime
from functools import reduce
from typing import Any

import attrs
import jinja2

from gungnir_loop.gate.contract.durations import format_duration
from gungnir_loop.ledger.run_state import RunState, fold
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.report.output import plain
from gungnir_loop.report.timeline import Timeline
from gungnir_loop.text import counted, one_line


@attrs.frozen
class Meter:
    name: str
    used: float
    limit: float | None
    show: Callable[[float], str] = "{:,}".format

    @property
    def percent(self) -> float:
        return round(min(100 * self.used / self.limit, 100), 1) if self.limit else 0


@attrs.frozen
class RunView:
    session: str
    state: RunState
    timeline: Timeline

    @classmethod
    def read(cls, ledger: Ledger, session: str) -> "RunView":
        events = list(ledger.read(session))  # once, for the run may be going on
        return cls(session, reduce(fold, events, RunState()), Timeline(events))

    @property
    def outcome(self) -> str:
        return self.state.end.outcome if self.state.end else "unfinished"

    @property
    def meters(self) -> list[Meter]:
        usage, limits = self.state.usage, self.state.terms.limits
        return [
            Meter("Steps", usage.steps, limits.steps),
            Meter("Tokens", usage.tokens, limits.tokens),
            Meter("Time", usage.seconds, limits.time, format_duration),
            Meter("Refusals", self.state.refusals, limits.refusals),
        ]


def run_page(ledger: Ledger, session: str) -> bytes:
    return render("run.html", run=RunView.read(ledger, session))


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_plain_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "duration": format_duration,
        "moment": _moment,
        "one_line": lambda text, width: one_line(plain(text), width),
        "thousands": "{:,}".format,
    }
    return environment.get_template(template).render(values).encode()


def _as_plain_text(value: object) -> object:
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return plain(str(value)) if is_text else value


def _moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp).astimezone():%Y-%m-%d %H:%M %Z}"
