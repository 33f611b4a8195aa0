"""What a model may be told of a verdict when some files are hidden from it."""

import attrs

from gungnir_loop.results import Verdict
from gungnir_loop.runners import FAIL

_LISTED_TESTS = 50


def without_evidence(verdict: Verdict) -> Verdict:
    """Any output may quote a hidden file, so only the ids of failing tests are left."""
    failing = [
        t.id for t in verdict.tests if t.after == FAIL and t.note not in ("excused", "flaky")
    ]
    return attrs.evolve(
        verdict,
        output="\n".join(f"FAILED {each}" for each in failing[:_LISTED_TESTS]),
        tests=tuple(test._replace(message="") for test in verdict.tests),
    )
