"""Findings in words: for the model, which must act on them, and for the user."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence

import attrs

from gungnir_loop.checks import ComparedTest, Result, Settings, Status
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.judge.proof import rules
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.rules import Evidence, Findings
from gungnir_loop.runners import FAIL, PASS, SKIP
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.output.excerpts import condensed
from gungnir_loop.suites.running import Ran
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.text import counted, one_line

ALTERED = "altered"
"""The note on the tests that leave a verdict open."""
GONE = "gone"
_NAMED_TESTS = 3
_OFFERED_PATTERNS = 5
_NO_RUNNER = re.compile(r"No module named '?(pytest|tox|nox|coverage)\b|Failed to spawn: `.*`")


def why_it_cannot_run(ran: Ran, timeout: float = 0) -> str:
    """With the cure. Empty if it can."""
    command = ran.command
    last_line = one_line(command.output.strip().rpartition("\n")[2], 200)
    if command.trouble is not None:
        return command.trouble
    if command.timed_out:
        return (
            f"it did not end within {format_duration(timeout)}; run fewer tests, "
            "or raise `timeout` in a contract"
        )
    if ran.suite.has_tests or command.exit_code == 0:
        return ""
    if command.denied:
        return denials.explain(command.output)
    if command.exit_code in (126, 127) or _NO_RUNNER.search(command.output):
        return f"{last_line}; install what it needs, or activate the project's environment"
    return ""


def about_hidden_files(paths: Sequence[str]) -> str:
    return (
        f"{_named(paths, '')} can change what the tests do, but git ignores "
        f"{_by_number(paths, 'it', 'them')}. Keep such files out of what is ignored"
    )


def as_pattern(test: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", test) if re.search(r"[*?]", test) else test


def lock_warnings(settings: Settings, baseline: Baseline) -> Iterator[str]:
    before, command = baseline.run(), settings["tests"]
    if failing := _failing_at_the_lock(settings, baseline):
        yield (
            f"{_failing_already(failing, command)}. The work must mend "
            f"{_by_number(failing, 'it', 'them')}; if not, add "
            + _options("--may-fail", failing, before, command)
            + (baseline.denial and f". Note that {baseline.denial}")
        )
    if not before.failing and not before.has_tests and (before.is_readable or not before.outcomes):
        yield f"`{one_line(command)}` finds no test yet, so the work must bring one"
    if baseline.flaky:
        flaky = _named(baseline.flaky, command)
        yield f"flaky, so neither held against the work nor proof of it: {flaky}"


def advice(settings: Settings, baseline: Baseline) -> str:
    parts = []
    if failing := _failing_at_the_lock(settings, baseline):
        already = _failing_already(failing, settings["tests"])
        parts.append(f"{already}. {_by_number(failing, 'It', 'They')} must pass.")
    if settings.get("expect", rules.FIXED) == rules.FIXED:
        parts.append("A fix needs a test that fails without it: add one if there is none.")
    parts.append(
        "Do not skip, delete or weaken a test. If the task and the tests conflict, say so and stop."
    )
    return " ".join(parts)


@attrs.frozen
class Wording:
    settings: Settings
    evidence: Evidence
    findings: Findings
    ran: Ran
    changed_test_files: Collection[str]

    def result(self) -> Result:
        findings, timed_out = self.findings, self.ran.command.timed_out
        status = Status.FAIL if timed_out else findings.status
        summary = {Status.FAIL: self._refusal, Status.OPEN: self._open, Status.PASS: self._proof}
        return Result(
            status,
            summary[status](),
            self._output(status),
            warnings=[] if status is Status.FAIL else [*self._warnings()],
            tests=[*self._rows()],
            failures=len(findings.failing) + len(findings.bent),
            question=self._question() if status is Status.OPEN else "",
        )

    def _named(self, tests: Sequence[str]) -> str:
        return _named(tests, self.settings["tests"])

    def _refusal(self) -> str:
        findings, command = self.findings, self.ran.command
        if command.timed_out:
            late = f"timed out after {format_duration(self.settings['timeout'])}"
            return (
                late if findings.failing in ([], [WHOLE_COMMAND]) else f"{late}; {self._failures()}"
            )
        if findings.failing == [WHOLE_COMMAND]:
            status = (
                "killed by a signal" if command.exit_code is None else f"exit {command.exit_code}"
            )
            return status + (", though no test failed" if self.evidence.after.has_tests else "")
        if findings.failing:
            return self._failures()
        if findings.nothing_ran:
            cause = self.ran.report_fault or f"exit {command.exit_code}"
            return f"no test ran and passed ({cause}). The command must run the tests"
        if bent := findings.bent:
            return (
                f"{self._named(bent)} failed before, and {self._fate(bent)}. Put "
                f"{_by_number(bent, 'it', 'them')} back and fix the code instead"
            )
        if not (self.evidence.code_changed or self.evidence.tests_changed):
            return "no file changed, so nothing shows that the task is done"
        if not self.evidence.code_changed:
            return "only tests changed, so nothing shows that anything was fixed. Change the code"
        passes_anyway = "the new and changed tests pass on the old code too, so "
        return (
            f"{passes_anyway if self.evidence.witness.outcomes else ''}nothing shows that anything "
            "was fixed. Add a test that fails without your change and passes with it"
        )

    def _failures(self) -> str:
        groups: dict[str, list[str]] = {"broken": [], "failed already": [], "new": []}
        for test in self.findings.failing:
            groups[self._history(test)].append(test)
        labels = ("broken by the change", "failed already and must pass", "new and failing")
        parts = [
            f"{label}: {self._named(tests)}"
            for label, tests in zip(labels, groups.values(), strict=True)
            if tests
        ]
        failing = self.findings.failing
        return "; ".join(
            [f"{counted(len(failing), 'test')} {_by_number(failing, 'fails', 'fail')}", *parts]
        )

    def _history(self, test: str) -> str:
        before = self.evidence.before
        if before.fails(test):
            return "failed already"
        prefix = self.evidence.after.unloaded.get(test)
        held_some = prefix is not None and any(each.startswith(prefix) for each in before.outcomes)
        return "broken" if test in before.outcomes or held_some else "new"

    def _fate(self, tests: Sequence[str]) -> str:
        """What became of old tests that do not pass as they were written."""
        now = self.evidence.after.outcomes.get(tests[0])
        files = one_line(", ".join(self.changed_test_files), 160)
        changed = "the tests or their settings were changed" + (files and f" ({files})")
        if now == PASS:
            return f"{_by_number(tests, 'passes', 'pass')} now only because {changed}"
        if now == SKIP:
            return f"{_by_number(tests, 'is', 'are')} now skipped or expected to fail"
        gone = f"no longer {_by_number(tests, 'runs', 'run')}"
        return (
            f"{gone}, and would fail as written" if self.evidence.replay.fails(tests[0]) else gone
        )

    def _question(self) -> str:
        altered = self.findings.altered
        passed = self.evidence.before.outcomes.get(altered[0]) == PASS
        past = "passed before" if passed else "did not get to run before"
        return f"{self._named(altered)} {past}, and {self._fate(altered)}"

    def _open(self) -> str:
        before, command = self.evidence.before, self.settings["tests"]
        options = _options("--may-change", self.findings.altered, before, command)
        return f"{self._question()}. If the task calls for that, accept it with {options}"

    def _proof(self) -> str:
        evidence, findings = self.evidence, self.findings
        witnesses = findings.witnesses if self.settings.get("expect") != rules.KEPT else ()
        others = len(set(evidence.after.passing) - {WHOLE_COMMAND, *witnesses})
        parts = [self._testimony(witnesses)] if witnesses else []
        if not evidence.after.is_readable:
            parts = parts or [f"{self._named([WHOLE_COMMAND])} still passes"]
            parts.append("its tests cannot be told apart, so it counts as one, by its exit status")
        elif others:
            still = "still " if evidence.before.has_tests else ""
            noun = "other" if witnesses else "test"
            parts.append(f"{counted(others, noun)} {still}{'passes' if others == 1 else 'pass'}")
        if findings.excused:
            parts.append(f"{counted(len(findings.excused), 'failure')} excused")
        return "; ".join(parts)

    def _testimony(self, witnesses: Sequence[str]) -> str:
        evidence, first = self.evidence, witnesses[0]
        passes = _by_number(witnesses, "passes", "pass")
        if evidence.before.fails(first):
            return f"{self._named(witnesses)} failed before and {passes} now"
        if not evidence.witness.fails(first):
            return f"{self._named(witnesses)} {_by_number(witnesses, 'is', 'are')} new and {passes}"
        how = "failed" if first in evidence.witness.outcomes else "did not load"
        return f"{self._named(witnesses)} {how} on the old code and {passes} now"

    def _warnings(self) -> Iterator[str]:
        evidence, findings = self.evidence, self.findings
        if gone := findings.gone:
            they = _by_number(gone, "it", "they")
            yield f"skipped, renamed or gone, though {they} would still pass: {self._named(gone)}"
        if untried := [
            test
            for test in findings.witnesses
            if not evidence.before.fails(test) and not evidence.witness.fails(test)
        ]:
            yield f"not tried on the old code, with which it shares a file: {self._named(untried)}"

    def _output(self, status: Status) -> str:
        findings, replay = self.findings, self.evidence.replay
        if findings.failing or findings.nothing_ran or self.ran.command.timed_out:
            return condensed(self.ran.command.output)
        as_written = [t for t in (*findings.bent, *findings.altered) if t in replay.messages]
        return "\n".join(
            f"{test}, as it was written:\n{replay.messages[test]}"
            for test in as_written[:_NAMED_TESTS]
        )

    def _rows(self) -> Iterator[ComparedTest]:
        evidence, findings = self.evidence, self.findings
        before, after = evidence.before.outcomes, evidence.after.outcomes
        notes = {
            **dict.fromkeys(findings.gone, GONE),
            **dict.fromkeys(findings.witnesses, "witness"),
            **dict.fromkeys(findings.excused, "excused"),
            **dict.fromkeys(evidence.flaky, "flaky"),
            **dict.fromkeys(findings.altered, ALTERED),
            **dict.fromkeys(findings.bent, "bent"),
            **{test: self._history(test) for test in findings.failing},
        }
        # What stands in the way comes first, since a refusal has room for only a few.
        for test in {**dict.fromkeys(findings.failing), **after, **before, **notes}:
            if test != WHOLE_COMMAND or test in notes or not evidence.after.is_readable:
                now = after.get(test, "")
                yield ComparedTest(
                    test or self.settings["tests"],
                    before.get(test, ""),
                    now,
                    notes.get(test, ""),
                    evidence.after.messages.get(test, "") if now == FAIL else "",
                )


def _failing_at_the_lock(settings: Settings, baseline: Baseline) -> list[str]:
    excuses = settings.get("may_fail", ())
    return [
        test
        for test in baseline.run().failing
        if test not in baseline.flaky and not rules.matches(test or settings["tests"], excuses)
    ]


def _failing_already(failing: Sequence[str], command: str) -> str:
    return f"{_named(failing, command)} {_by_number(failing, 'fails', 'fail')} already"


def _named(tests: Sequence[str], command: str) -> str:
    names = [one_line(test or f"`{command}`", 140) for test in tests[:_NAMED_TESTS]]
    names += [f"{len(tests) - _NAMED_TESTS:,} more"] * (len(tests) > _NAMED_TESTS)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _by_number(tests: Sequence[str], one: str, several: str) -> str:
    return one if len(tests) == 1 else several


def _options(flag: str, tests: Sequence[str], run: SuiteRun, command: str) -> str:
    """A few patterns that cover them all: by test, or else by family, by file, or one for all."""
    exact = {test: as_pattern(test or command) for test in tests}
    by_family = {test: re.sub(r"\[.*", "*", pattern) for test, pattern in exact.items()}
    by_file = {
        test: f"{as_pattern(file)}*"
        if (file := run.files.get(test)) and test.startswith(file)
        else pattern
        for test, pattern in by_family.items()
    }
    choices = [list(dict.fromkeys(each.values())) for each in (exact, by_family, by_file)]
    patterns = next((each for each in choices if len(each) <= _OFFERED_PATTERNS), ["*"])
    return " ".join(f"{flag} {shlex.quote(pattern)}" for pattern in patterns)
