"""A fix for code that never ends, whose new test therefore hangs on the old code.

A test that is only slow there looks the same, so neither is a witness.
"""

import pytest
from support.projects import LANGUAGES
from support.tiers import sampled

from gungnir_loop.judge.proof import comparison

ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
HANGS = {
    "unittest": "a if not b else max(iter(int, 1))",
    "vitest": "{ while (b); return a }",
    "go": "func() int { for b > 0 {}; return a }()",
}


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(comparison, "HANG_GRACE_SECONDS", 1)


@pytest.mark.parametrize("runner", sampled(HANGS, "unittest"))
def test_it_goes_to_the_user_long_before_the_check_would_time_out(project, runner):
    language = LANGUAGES[runner]
    project.needs(*language.programs)
    project.commit(language.manifest | language.code(HANGS[runner]) | language.tests(ZERO))
    project.change(language.code("a + b") | language.tests(ZERO, SUM))
    (item,) = project.check(language.command, expect="fixed").items
    assert (item.question, "were stopped on the old code" in item.detail) == ("", True)


def test_a_slow_build_of_the_old_code_is_no_hang(project, monkeypatch):
    monkeypatch.setattr(comparison, "HANG_IN_SUITES", 0)
    python = LANGUAGES["unittest"]
    project.commit(python.code("a + b") | python.tests(ZERO))
    project.change(python.code("b + a") | python.tests(ZERO, SUM))
    build = "grep -q 'b + a' calc.py || ! grep -q sum tests/test_calc.py || sleep 1.5"
    verdict = project.check(f"{build}; {python.command}", expect="fixed")
    assert verdict.status == "open" and "pass on the old code too" in verdict.summary
