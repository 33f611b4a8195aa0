"""The one place where verdicts become an outcome, with the line that tells the user why."""

from collections import Counter
from collections.abc import Sequence

from gungnir_loop.checks import ReviewItem, Status
from gungnir_loop.contract.model import EXAM, TESTS
from gungnir_loop.judge.feedback import telling_part
from gungnir_loop.results import Cause, End, Outcome, StopCondition, Verdict, items_of
from gungnir_loop.text import counted, one_line

_BOUNDS = ("protect", "scope")


def outcome_of(verdicts: Sequence[Verdict], nothing_changed: bool = False) -> End:
    """Return the ending that these verdicts give.

    A failure outweighs a check that could not run, and that outweighs an open one.
    """
    if failed := with_status(Status.FAIL, verdicts):
        return End(Outcome.UNPROVEN, StopCondition.REPLAN, describe_verdicts(failed))
    if undecided := with_status(Status.INCONCLUSIVE, verdicts):
        reason = f"inconclusive: {describe_verdicts(undecided)}"
        return End(Outcome.UNPROVEN, StopCondition.BLOCKED, reason, Cause.INCONCLUSIVE)
    if open_ := with_status(Status.OPEN, verdicts):
        return End(Outcome.UNPROVEN, StopCondition.BLOCKED, _why_review(open_), Cause.OPEN)
    # With no file changed, only a checked answer can be the work.
    did_nothing = nothing_changed and all(verdict.kind != "answer" for verdict in verdicts)
    is_unbroken = did_nothing or any(verdict.unbroken for verdict in verdicts)
    return End(
        Outcome.UNBROKEN if is_unbroken else Outcome.PROVEN,
        StopCondition.PASS,
        _why_proven(verdicts, nothing_changed),
    )


def awaits_an_exam(verdicts: Sequence[Verdict]) -> bool:
    """Tell whether an exam is due, which it is for work that would otherwise pass."""
    has_suite = any(verdict.kind == TESTS for verdict in verdicts)
    return has_suite and outcome_of(verdicts).outcome.has_passed


def with_status(status: Status, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Return the verdicts that have this status."""
    return [verdict for verdict in verdicts if verdict.status is status]


def _why_proven(verdicts: Sequence[Verdict], nothing_changed: bool) -> str:
    """Say what was shown, and what a reader might take for shown that was not."""
    suites = [verdict.summary for verdict in verdicts if verdict.kind in (TESTS, EXAM)]
    others = len(verdicts) - len(suites)
    parts = list(suites)
    if others:
        parts.append(f"{counted(others, 'other check' if suites else 'check')} passed")
    if all(verdict.kind in _BOUNDS for verdict in verdicts):
        parts.append("it shows only which files are untouched, not that the task is done")
    elif nothing_changed and any(verdict.kind not in (*_BOUNDS, "answer") for verdict in verdicts):
        parts.append("no file changed, so this does not show that anything was fixed")
    return "; ".join(parts)


def _why_review(verdicts: Sequence[Verdict]) -> str:
    def title(item: ReviewItem) -> str:
        if item.kind != "check":
            return item.title
        return item.detail if item.question else f"{item.title}: {item.subject}"

    titles = Counter(map(title, items_of(verdicts)))
    return "; ".join(text if n == 1 else f"{text} ({n} items)" for text, n in titles.items())


def describe_verdicts(verdicts: Sequence[Verdict]) -> str:
    """Describe these verdicts on one line, each by its name and summary."""

    def described(verdict: Verdict) -> str:
        blocked = verdict.status is Status.INCONCLUSIVE and verdict.output.strip()
        cause = f": {telling_part(verdict.output, 240)}" if blocked else ""
        return f"{one_line(verdict.name, 80)} ({one_line(verdict.summary + cause, 400)})"

    return one_line("; ".join(map(described, verdicts)), 1500)
