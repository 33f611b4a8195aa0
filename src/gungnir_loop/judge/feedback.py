"""What the model is told of a contract and its verdicts. It never poses as the user."""

import os
from collections.abc import Iterable, Mapping, Sequence

from gungnir_loop.checks import CheckKind, ComparedTest, ReviewItem
from gungnir_loop.contract.model import EXAM, TESTS, Contract
from gungnir_loop.judge.declarations import EXPLAINED_BY, Declaration
from gungnir_loop.masking import Secrets, variables_in_prose
from gungnir_loop.results import Verdict
from gungnir_loop.suites.output.excerpts import failure_listing, failures_of, plain
from gungnir_loop.suites.output.excerpts import telling_part as telling_part
from gungnir_loop.suites.output.failures import Failure, assertion_in
from gungnir_loop.suites.output.noise import without_noise
from gungnir_loop.text import counted, one_line, printable

MAX_CHARS = 1999
SENDER = "[automatic notice]"
ACCEPTED = f"{SENDER} The user has reviewed your earlier work, and has accepted it."
_SHOWN_FAILURES = 5
_LISTED_TESTS = 50
_ABOUT_TESTS = (
    "Changed behaviour needs a test that fails without the change. An old test may change if the "
    "task requires it, but never skip, delete or weaken one just to make the suite pass."
)
_WHEN_TO_DECLARE = {
    Declaration.CHANGED_TESTS: "you changed what an old test expects, or removed one",
    Declaration.NO_NEW_TEST: "the change needs no new test, like a refactoring",
    Declaration.BLOCKED: "you cannot go on",
}


def brief(contract: Contract, kinds: Mapping[str, CheckKind] | None = None) -> str | None:
    """Write what the model is told before it works. `kinds` add what their baselines showed."""
    parts = terms(contract)
    if not parts or not contract.brief:
        return None
    parts += _advice(contract, kinds or {})
    if any(check.kind == TESTS for check in contract.checks):
        parts += [_ABOUT_TESTS, _how_to_declare(Declaration)]
    elif contract.verdict_names:
        parts.append(_how_to_declare([Declaration.BLOCKED]))
    text = "\n".join([SENDER, *parts])
    typed = variables_in_prose(check.subject for check in contract.checks)
    return Secrets([*os.environ.items(), *typed]).masked_output(text)  # The advice names tests.


def advice_notice(contract: Contract, kinds: Mapping[str, CheckKind]) -> str | None:
    """Write what the baselines showed, for a model that was briefed before they ended."""
    parts = _advice(contract, kinds)
    return "\n".join([SENDER, *parts]) if parts and contract.brief else None


def _how_to_declare(declarations: Iterable[Declaration]) -> str:
    return " ".join(
        f"If {_WHEN_TO_DECLARE[each]}, end your answer with a line `{each}: <why>`."
        for each in declarations
    )


def _advice(contract: Contract, kinds: Mapping[str, CheckKind]) -> list[str]:
    measured = [c for c in contract.checks if c.kind in kinds and c.baseline is not None]
    texts = (printable(str(kinds[check.kind].advice(check.all_settings))) for check in measured)
    return list(dict.fromkeys(filter(None, texts)))


def terms(contract: Contract) -> list[str]:
    """Return the lines that state a contract: its goal, its checks and its paths."""
    parts = [f"Goal: {contract.goal}"] if contract.goal else []
    if contract.checks:
        checks = "; ".join(check.description for check in contract.checks)
        parts.append(f"Checked when you finish: {checks}")
    if contract.protect:
        parts.append(f"Read-only: {', '.join(contract.protect)}")
    if contract.scope is not None:
        parts.append(f"Change only: {', '.join(contract.scope) or 'no file'}")
    return parts


def refusal(failed: Sequence[Verdict], earlier: Sequence[Verdict]) -> str:
    """Write the notice that refuses a claim, with the evidence of each failed check."""
    opening = f"{SENDER} The work is not done: {counted(len(failed), 'check')} failed."
    closing = f"Fix this and finish again. {_how_to_declare([Declaration.BLOCKED])}"
    if {_failure_signature(verdict) for verdict in failed} & {
        _failure_signature(verdict) for verdict in earlier
    }:
        closing = f"It failed in the same way last time, so try a new hypothesis. {closing}"
    shown = failed[:_SHOWN_FAILURES]
    room = (MAX_CHARS - len(opening) - len(closing) - 2) // len(shown) - 2
    return "\n\n".join([opening, *(_report(verdict, room) for verdict in shown), closing])


def question(items: Sequence[ReviewItem]) -> str:
    """Ask the model about these items, before a person is."""
    opening = f"{SENDER} Before you finish, look at this again."
    declarations = dict.fromkeys(EXPLAINED_BY[e.kind] for e in items if e.kind in EXPLAINED_BY)
    closing = "If that was not meant, put it right. If the task calls for it, leave it. " + (
        _how_to_declare(declarations) or "Then say why, and finish again."
    )
    asked = [item.question for item in items[:_SHOWN_FAILURES]]
    if more := len(items) - len(asked):
        asked.append(f"And {more:,} more.")
    room = (MAX_CHARS - len(opening) - len(closing) - 2) // len(asked) - 2
    # An exam's tests are in no file that the model can read, so they are shown whole.
    is_of_exam = all(item.kind in ("disputed", "implied") for item in items)
    shown = (printable(text)[: None if is_of_exam else room] for text in asked)
    return "\n\n".join([opening, *shown, closing])


def format_correction(failed: Sequence[Verdict]) -> str:
    """Write the notice that asks for the answer again, in the right format."""
    faults = one_line("; ".join(verdict.summary for verdict in failed), 1500)
    return (
        f"{SENDER} Your answer has the wrong format: {faults}\n"
        "Reply with the corrected JSON alone, with no code fence. Do not call any tool."
    )


def _failure_signature(verdict: Verdict) -> tuple[str, ...]:
    """Return what is equal for two verdicts that fail in the same way."""
    told = telling_part(without_noise(verdict.output), MAX_CHARS)
    return verdict.name, verdict.status, verdict.summary, told


def _report(verdict: Verdict, room: int) -> str:
    heading = one_line(f"{one_line(verdict.name, 120)}: {verdict.summary}", min(room, 700))
    return f"{heading}\n{evidence(verdict, room - len(heading) - 1)}".rstrip()


def evidence(verdict: Verdict, room: int) -> str:
    """Return what best shows why a check did not pass, for the model or the user."""
    if verdict.kind == EXAM:  # Its tests are in no file that the reader has.
        return printable(verdict.output)[:room]
    failures = _blocking_tests(verdict)
    if any(failure.assertion for failure in failures):
        return failure_listing(failures, room)
    return telling_part(verdict.output, room)


def _blocking_tests(verdict: Verdict) -> list[Failure]:
    """Return the failing tests that stand in the way.

    The runner's output would also name those that the user has excused.
    """
    failing = [t for t in verdict.tests if t.after == "fail" and t.note not in ("excused", "flaky")]
    printed = failures_of(verdict.output) if failing else []

    def assertion(test: ComparedTest) -> str:
        # A stored message may have been cut off among what the test printed.
        same = [each for each in printed if test.id.endswith((f".{each.name}", f"::{each.name}"))]
        return (len(same) == 1 and same[0].assertion) or assertion_in(plain(test.message))

    return [Failure(test.id, assertion(test)) for test in failing[:_LISTED_TESTS]]
