"""One HTML page with no script, and nothing to fetch."""

import functools
from datetime import datetime
from typing import Any

import jinja2

from gungnir_loop.contract.durations import format_duration
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans.overview import plan_label
from gungnir_loop.report.output import plain
from gungnir_loop.report.run_view import RunView
from gungnir_loop.results import status_label
from gungnir_loop.text import counted, listed, one_line


def run_page(ledger: Ledger, session: str) -> bytes:
    """Return the HTML page of a run or a check."""
    return render("run.html", run=RunView.read(ledger, session))


def render(template: str, **values: Any) -> bytes:
    """Fill in a template, with every value escaped."""
    return _environment().get_template(template).render(values).encode()


@functools.cache
def _environment() -> jinja2.Environment:
    """Build the Jinja environment for the page, with escaping and our filters."""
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
        "listed": listed,
        "moment": _format_timestamp,
        "one_line": lambda text, width: one_line(plain(text), width),
        "plan_label": plan_label,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "status_label": status_label,
        "thousands": "{:,}".format,
    }
    return environment


def _as_plain_text(value: object) -> object:
    """Spell out control characters in a value that a template prints, unless it is markup."""
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return plain(str(value)) if is_text else value


def _format_timestamp(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp).astimezone():%Y-%m-%d %H:%M %Z}"
