"""Findings in words: for the model, which must act on them, and for the user."""

import re
import shlex
from collections.abc import Iterator, Sequence

import attrs

from gungnir_loop.checks import ComparedTest, Result, ReviewItem, Status
from gungnir_loop.contract.durations import format_duration
from gungnir_loop.judge.proof import rules
from gungnir_loop.judge.proof.baseline import Baseline
from gungnir_loop.judge.proof.edited_tests import EditedTests, Texts, group_edited_tests
from gungnir_loop.judge.proof.evidence import Evidence
from gungnir_loop.judge.proof.rules import Findings
from gungnir_loop.judge.proof.terms import KEPT, Terms, matches
from gungnir_loop.runners import FAIL, PASS, SKIP
from gungnir_loop.sandbox import denials
from gungnir_loop.suites.execution import Ran
from gungnir_loop.suites.output.excerpts import condensed
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.text import counted, one_line

ALTERED, GONE = "altered", "gone"
"""The notes on the tests that leave a verdict open."""
RENAMED = "renamed"
_HISTORIES = {
    "broken": "broken by the change",
    "failed already": "failed already and must pass",
    "new": "new and failing",
    "not run before": "failing, with no result from before the work",
}
_NAMED_TESTS = 3
_WITNESSES_CHARS = 140
_OFFERED_PATTERNS = 5
_NO_RUNNER = re.compile(r"No module named '?(pytest|tox|nox|coverage)\b|Failed to spawn: `.*`")


def why_it_cannot_run(ran: Ran, timeout: float = 0) -> str:
    """Return why the command cannot run, with the cure, or an empty string if it can."""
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
        f"{_plural(paths, 'it', 'them')}. Keep such files out of what is ignored"
    )


def as_pattern(test: str) -> str:
    """Return a glob that matches this test, and can be typed on one line."""
    if not re.search(r"[*?\r\n]", test):
        return test
    return re.sub(r"[\r\n]", "?", re.sub(r"[*?[]", r"[\g<0>]", test))


def lock_warnings(terms: Terms, baseline: Baseline) -> Iterator[str]:
    """Yield warnings about a baseline: tests that fail already, no tests, or flaky ones."""
    before, command = baseline.run(), terms.command
    failing = _failing_at_the_lock(terms, baseline)
    if failing and baseline.denial:
        yield f"{_failing_already(failing, command)}, perhaps because {baseline.denial}"
    elif failing:
        yield (
            f"{_failing_already(failing, command)}. The work must mend "
            f"{_plural(failing, 'it', 'them')}; if not, add "
            + _options("--may-fail", failing, before, command)
        )
    if not before.failing and not before.has_tests and (before.is_readable or not before.outcomes):
        yield f"`{one_line(command)}` finds no test yet, so the work must bring one"
    if baseline.flaky:
        flaky = _named(baseline.flaky, command)
        yield f"flaky, so neither held against the work nor proof of it: {flaky}"


def advice(terms: Terms, baseline: Baseline) -> str:
    """Tell the model which tests fail already."""
    if not (failing := _failing_at_the_lock(terms, baseline)):
        return ""
    already = _failing_already(failing, terms.command)
    return f"{already}. {_plural(failing, 'It', 'They')} must pass as written."


@attrs.frozen
class Wording:
    """Turns the findings into a check's result."""

    terms: Terms
    evidence: Evidence
    findings: Findings
    ran: Ran
    texts: Texts = attrs.field(factory=dict)

    def result(self) -> Result:
        """Build the check's result: its status, summary, output, tests and items for review."""
        findings, timed_out = self.findings, self.ran.command.timed_out
        status = Status.FAIL if timed_out else findings.status
        summary = {
            Status.FAIL: self._refusal,
            Status.INCONCLUSIVE: self._cut_short,
            Status.OPEN: self._proof,
            Status.PASS: self._proof,
        }
        result = Result(
            status,
            summary[status](),
            self._output(),
            warnings=[*self._unmatched_pattern_warnings()],
            tests=[*self._rows()],
            failures=len(findings.failing) + len(findings.bent),
        )
        return result.held_for(self._items()) if status is Status.OPEN else result

    def _named(self, tests: Sequence[str]) -> str:
        return _named(tests, self.terms.command)

    def _refusal(self) -> str:
        """Say why the work is refused, giving only the first reason that applies."""
        findings, command = self.findings, self.ran.command
        if command.timed_out:
            late = f"timed out after {format_duration(self.terms.timeout)}"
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
        if findings.bent == [WHOLE_COMMAND] and self.evidence.with_old_settings:
            files = one_line(", ".join(sorted(self.evidence.changes.settings)), 160)
            return (
                f"{self._named(findings.bent)} failed before, and passes now only because its "
                f"settings were changed ({files}). Put them back and meet them instead"
            )
        if bent := findings.bent:
            return (
                f"{self._named(bent)} failed before, and {self._fate(bent)}. Put "
                f"{_plural(bent, 'it', 'them')} back and fix the code instead"
            )
        return "no file changed, so nothing shows that the task is done"

    def _cut_short(self) -> str:
        """Say which failures ended the command early, and how to let the rest of it run."""
        after = self.evidence.after
        failing, they = self._named(after.failing), _plural(after.failing, "it", "them")
        if rules.ended_early(after):
            return (
                f"the runner ended early, so the rest never ran. Mend {failing}, or have the "
                f"command leave {they} out"
            )
        return (
            f"{failing} may fail, but ended the command, so any later step never ran. Have "
            f"the command leave {they} out, or give --tests the runner alone and each other step "
            "a --tests or --check of its own"
        )

    def _failures(self) -> str:
        """Count the failing tests, and name them in groups by how they did before the work."""
        groups: dict[str, list[str]] = {history: [] for history in _HISTORIES}
        for test in self.findings.failing:
            groups[self._history(test)].append(test)
        parts = [
            f"{label}: {self._named(tests)}"
            for label, tests in zip(_HISTORIES.values(), groups.values(), strict=True)
            if tests
        ]
        failing = self.findings.failing
        return "; ".join(
            [f"{counted(len(failing), 'test')} {_plural(failing, 'fails', 'fail')}", *parts]
        )

    def _history(self, test: str) -> str:
        """Return the key in `_HISTORIES` for how a failing test did before the work."""
        before = self.evidence.before
        if before.fails(test):
            return "failed already"
        prefix = self.evidence.after.unloaded.get(test)
        held_some = prefix is not None and any(each.startswith(prefix) for each in before.outcomes)
        if test in before.outcomes or held_some:
            return "broken"
        return "not run before" if before.failing and not rules.is_complete(before) else "new"

    def _fate(self, tests: Sequence[str]) -> str:
        """Say what became of old tests that do not pass as they were written."""
        now = self.evidence.after.outcomes.get(tests[0])
        changes = self.evidence.changes
        files = one_line(", ".join(sorted({*changes.tests, *changes.settings})), 160)
        changed = "the tests or their settings were changed" + (files and f" ({files})")
        replay = self.evidence.replay
        if now == PASS and tests[0] in self.findings.dropped:
            return f"no longer {_plural(tests, 'checks what it', 'check what they')} did"
        if now == PASS and replay.fails(WHOLE_COMMAND) and not replay.has_tests and tests[0]:
            return f"cannot be run as written, since the command stops first now that {changed}"
        if now == PASS:
            return f"{_plural(tests, 'passes', 'pass')} now only because {changed}"
        if now == SKIP:
            return f"{_plural(tests, 'is', 'are')} now skipped or expected to fail"
        gone = f"no longer {_plural(tests, 'runs', 'run')}"
        return (
            f"{gone}, and would fail as written" if self.evidence.replay.fails(tests[0]) else gone
        )

    def _items(self) -> list[ReviewItem]:
        """List what needs review: changed or removed old tests, and a missing witness."""
        findings, changes = self.findings, self.evidence.changes
        groups = group_edited_tests(self.evidence, findings.altered, findings.dropped, self.texts)
        items = list(map(self._old_tests_item, groups))
        if findings.lacks_witness:
            why = self._why_no_witness()
            question = f"{why}. Add a test that fails without your change and passes with it"
            question = "" if self._hangs_on_old_code else question
            paths = tuple(sorted(changes.code or changes.tests))
            items.append(ReviewItem("untested", "", why, question, paths))
        return items

    def _old_tests_item(self, group: EditedTests) -> ReviewItem:
        """Build the review item for one group of old tests that were changed or removed."""
        tests, pasts = group.tests, {PASS: "passed", FAIL: "failed"}
        past = pasts.get(self.evidence.before.outcomes.get(tests[0], ""), "did not get to run")
        fate = self._fate(tests)
        if not group.is_removed and tests[0] not in self.evidence.after.outcomes:
            fate = "would now fail as written"
        detail = f"{self._named(tests)} {past} before, and {fate}"
        return ReviewItem(
            "removed" if group.is_removed else "changed",
            group.subject or self.terms.command,
            detail,
            question=detail,
            paths=group.paths,
            tests=tuple(map(self.terms.name_of, tests)),
            old=group.old,
            new=group.new,
        )

    @property
    def _hangs_on_old_code(self) -> bool:
        return self.evidence.on_old_code.exit_code is None and not self.evidence.on_old_code.failing

    def _why_no_witness(self) -> str:
        """Explain why no test shows that the change fixed anything."""
        evidence, unshown = self.evidence, "nothing shows that anything was fixed"
        if self._hangs_on_old_code:
            return (
                "the new tests pass, and were stopped on the old code after far longer. That shows "
                "a fix if it hung there, but it may only have been slow"
            )
        if tests := evidence.outside:
            return (
                f"{self._named(tests)} now {_plural(tests, 'passes', 'pass')} on the old code "
                "too, so that rests on something outside the change, such as an edit to an "
                "ignored file or an installed package"
            )
        if tests := evidence.unconfirmed:
            return f"{self._named(tests)} did not give the same results twice, so {unshown}"
        if not evidence.changes.code:
            return f"only tests changed, so {unshown}"
        if evidence.on_old_code.passing and not evidence.on_old_code.fails(WHOLE_COMMAND):
            return f"the new and changed tests pass on the old code too, so {unshown}"
        return "no test fails without the change"

    def _proof(self) -> str:
        """Sum up work that is not refused: its witnesses, other passes and excused failures."""
        evidence, findings = self.evidence, self.findings
        witnesses = findings.witnesses if self.terms.expect != KEPT else ()
        others = len(set(evidence.after.passing) - {WHOLE_COMMAND, *witnesses})
        parts = [self._describe_witnesses(witnesses)] if witnesses else []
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

    def _describe_witnesses(self, witnesses: Sequence[str]) -> str:
        """Name the witnesses, and say how they failed without the change."""
        evidence, first = self.evidence, witnesses[0]
        passes = _plural(witnesses, "passes", "pass")
        are_short = sum(map(len, witnesses[:_NAMED_TESTS])) <= _WITNESSES_CHARS
        named = _named(witnesses, self.terms.command, _NAMED_TESTS if are_short else 1)
        if evidence.before.fails(first) or not evidence.on_old_code.fails(first):
            return f"{named} failed before and {passes} now"
        how = "failed" if first in evidence.on_old_code.outcomes else "did not load"
        return f"{named} {how} on the old code and {passes} now"

    def _unmatched_pattern_warnings(self) -> Iterator[str]:
        """Yield a warning for each `--may-fail` or `--may-change` pattern that matches no test."""
        evidence, terms = self.evidence, self.terms
        if terms.expect == KEPT or self.findings.nothing_ran or not evidence.after.passing:
            return
        runs = (evidence.before, evidence.after, evidence.replay)
        names = {terms.command, *(test for run in runs for test in (*run.outcomes, *run.not_run))}
        example = one_line(terms.name_of(evidence.after.passing[0]), 140)
        for flag, patterns in (("--may-fail", terms.may_fail), ("--may-change", terms.may_change)):
            for pattern in patterns:
                if not any(matches(name, [pattern]) for name in names if name):
                    yield (
                        f"{flag} {shlex.quote(pattern)} matches no test of "
                        f"`{one_line(terms.command, 80)}`, whose ids look like {example}"
                    )

    def _output(self) -> str:
        """Return the output of a failed run, or else how edited tests fail as first written."""
        findings, replay = self.findings, self.evidence.replay
        if findings.failing or findings.nothing_ran or self.ran.command.timed_out:
            return condensed(self.ran.command.output)
        as_written = [t for t in (*findings.bent, *findings.altered) if t in replay.messages]
        return "\n".join(
            f"{test}, as it was written:\n{replay.messages[test]}"
            for test in as_written[:_NAMED_TESTS]
        )

    def _rows(self) -> Iterator[ComparedTest]:
        """Yield each test with its outcomes before and after the work, the failing ones first."""
        evidence, findings = self.evidence, self.findings
        before, after = evidence.before.outcomes, evidence.after.outcomes
        notes = {
            **dict.fromkeys(findings.renamed, RENAMED),
            **dict.fromkeys(findings.witnesses, "witness"),
            **dict.fromkeys(findings.excused, "excused"),
            **dict.fromkeys(findings.flaky, "flaky"),
            **dict.fromkeys(findings.dropped, GONE),
            **dict.fromkeys(findings.altered, ALTERED),
            **dict.fromkeys(findings.bent, "bent"),
            **{test: self._history(test) for test in findings.failing},
        }
        # What stands in the way comes first, since a refusal has room for only a few.
        for test in {**dict.fromkeys(findings.failing), **after, **before, **notes}:
            if test != WHOLE_COMMAND or test in notes or not evidence.after.is_readable:
                now = after.get(test, "")
                yield ComparedTest(
                    test or self.terms.command,
                    before.get(test, ""),
                    now,
                    notes.get(test, ""),
                    evidence.after.messages.get(test, "") if now == FAIL else "",
                )


def _failing_at_the_lock(terms: Terms, baseline: Baseline) -> list[str]:
    return [t for t in baseline.run().failing if t not in baseline.flaky and not terms.lets_fail(t)]


def _failing_already(failing: Sequence[str], command: str) -> str:
    return f"{_named(failing, command)} {_plural(failing, 'fails', 'fail')} already"


def _named(tests: Sequence[str], command: str, most: int = _NAMED_TESTS) -> str:
    names = [one_line(test or f"`{command}`", 140) for test in tests[:most]]
    if len(tests) > most:
        names.append(f"{len(tests) - most:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _plural(tests: Sequence[str], one: str, several: str) -> str:
    return one if len(tests) == 1 else several


def _options(flag: str, tests: Sequence[str], run: SuiteRun, command: str) -> str:
    """Write a few options that cover these tests: by test, by family, by file, or one for all."""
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
