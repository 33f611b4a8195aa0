"""What a verdict may show: no secret, nothing of a hidden file, and the withheld variables."""

from collections.abc import Sequence

import attrs

from gungnir_loop.checks import Result, ReviewItem, Status
from gungnir_loop.contract.model import TESTS, Check
from gungnir_loop.judge.warnings import is_withheld_from_checks
from gungnir_loop.masking import Secrets
from gungnir_loop.results import Verdict
from gungnir_loop.runners import FAIL
from gungnir_loop.text import one_line

_LISTED_TESTS = 50


def masked(result: Result, secrets: Secrets) -> Result:
    """Return the result with its secrets masked.

    Tests keep their ids, by which plans know them. Those are masked where they are shown.
    """
    return attrs.evolve(
        result,
        summary=secrets.masked(str(result.summary)),
        question=secrets.masked(result.question),
        output=secrets.masked_output(str(result.output)),
        warnings=[secrets.masked_output(str(text)) for text in result.warnings],
        tests=[
            test._replace(message=secrets.masked_output(test.message)) if test.message else test
            for test in result.tests
        ],
        items=[_masked_item(item, secrets) for item in result.items],
    )


def _masked_item(item: ReviewItem, secrets: Secrets) -> ReviewItem:
    return item._replace(
        subject=secrets.masked_output(item.subject),
        detail=secrets.masked(item.detail),
        question=secrets.masked_output(item.question),
        old=secrets.masked_output(item.old),
        new=secrets.masked_output(item.new),
    )


def with_masked_ids(verdict: Verdict, secrets: Secrets) -> Verdict:
    tests = tuple(test._replace(id=secrets.masked_output(test.id)) for test in verdict.tests)
    return attrs.evolve(verdict, tests=tests)


def with_withheld(result: Result, check: Check, withheld: Sequence[str]) -> Result:
    """Add to a failed command's result a warning that names the variables it did not get."""
    names = one_line(", ".join(sorted(filter(is_withheld_from_checks, withheld))), 200)
    if not names or result.status != Status.FAIL or check.kind not in ("run", TESTS):
        return result
    warning = f"checks do not get these variables; if one is needed, give --env NAME: {names}"
    return attrs.evolve(result, warnings=[*result.warnings, warning])


def without_evidence(verdict: Verdict) -> Verdict:
    """Return the verdict with only the ids of its failing tests.

    Any output may quote a file that is hidden from the model.
    """
    failing = [
        t.id for t in verdict.tests if t.after == FAIL and t.note not in ("excused", "flaky")
    ]
    return attrs.evolve(
        verdict,
        output="\n".join(f"FAILED {each}" for each in failing[:_LISTED_TESTS]),
        tests=tuple(test._replace(message="") for test in verdict.tests),
    )
