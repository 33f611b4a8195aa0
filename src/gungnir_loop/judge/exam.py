"""An exam: the tests that another session wrote for the same task, run on this work.

| A test of the exam | Then |
|---|---|
| passes each time | It counts for the work |
| fails each time | It is disputed: the worker sees it once, and then a person decides |
| fails each time, and is named `implied` | The worker sees it once, and then it is only a note |
| is named `kept`, and fails on the old code | It does not count |
| does not load, is skipped or flaky, or the user has excused it | It does not count |
| asks for a module or a fixture that the work lacks | It does not count |

Its tests are the new ones, and the old ones that it has made to fail on either code. The work's own
test files are put back first, so that none of them has a say.
"""

import re
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import ComparedTest, Result, ReviewItem, Settings, Status
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof.baseline import Baseline, with_families_merged
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory
from gungnir_loop.judge.proof.terms import matches, without_parameters
from gungnir_loop.results import Exam
from gungnir_loop.runners import FAIL, PASS, Runner
from gungnir_loop.suites.conventions import Conventions
from gungnir_loop.suites.output.excerpts import plain
from gungnir_loop.suites.output.failures import assertion_in
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.syntax.assertions import named_by, written_tests
from gungnir_loop.text import counted, listed, one_line
from gungnir_loop.workspace.generated import is_cache
from gungnir_loop.workspace.snapshots import Snapshots

DISPUTED = "disputed"
STATED, KEPT, IMPLIED = "stated", "kept", "implied"
"""The words with which an examiner's names for its tests begin."""

_TIER = re.compile(r"(?:^|::|> |[./])(?i:(?:test_?)?(?:exam_?)?(stated|kept|implied))(?![a-z])")
_SHOWN_IMPLIED = 3
_MOST_SOURCE_CHARS = 4000
_MOST_MESSAGE_CHARS = 1000
_QUESTIONS = {
    DISPUTED: "Another session wrote this test from the task alone, without seeing your work. It "
    "is a second opinion and may be mistaken. Your work fails it:",
    IMPLIED: "Another session wrote this test without seeing your work. The task does not ask for "
    "it, but it may show the same fault by another way. Your work fails it:",
}
_MISSING = re.compile(
    r"No module named '([\w.]+)'|fixture '(\w+)' not found|Cannot find (?:module|package) '(.+?)'"
)


class ExamScore(NamedTuple):
    """How the work did in the exam, under one `tests` check."""

    tests: Sequence[ComparedTest] = ()
    """Those that count."""
    items: Sequence[ReviewItem] = ()
    """One for each test function that fails, with its source and its failure."""


def matcher_for_test_files(
    settings: Settings, runners: Sequence[Runner], paths: Collection[str]
) -> Callable[[str], bool]:
    """Return a function that tells whether a path is a test file.

    It goes by the test run on the old state alone, since neither side may say what a test file
    is.
    """
    baseline = Baseline.among(settings) if "before" in settings else None
    old, outputs = (baseline.run(), baseline.outputs) if baseline else (SuiteRun(), [])
    is_test = Conventions(settings, runners, old, old, paths).is_test_file
    return lambda path: is_test(path) and not is_cache(path) and path not in outputs


def exam_files(
    exam: Exam, settings: Settings, runners: Sequence[Runner], snapshots: Snapshots
) -> list[str]:
    """Return the test files that the exam's author added or changed. This blocks."""
    is_test = matcher_for_test_files(settings, runners, snapshots.digests(exam.end).keys())
    changes = snapshots.differences(exam.start, exam.end)
    return [path for path, how in changes.items() if how != "removed" and is_test(path)]


async def run_exam(
    laboratory: Laboratory, settings: Settings, exam: Exam, hides: bool
) -> ExamScore:
    """Run the exam on the work, under the `tests` check that has these settings.

    If the run `hides` files, the failures' messages are left out, since they might quote one.
    """
    runners, files = laboratory.runners, laboratory.files
    snapshots, baseline = Snapshots(files.workspace.root, files.home), Baseline.among(settings)

    def read() -> dict[str, bytes]:
        return {
            p: snapshots.read(exam.end, p) for p in exam_files(exam, settings, runners, snapshots)
        }

    if not (written := await to_thread.run_sync(read)):
        return ExamScore()
    changed = await files.changes()
    own_tests = [
        *filter(
            matcher_for_test_files(settings, runners, {*await files.paths(), *changed}), changed
        )
    ]

    async def run(title: str, old: Collection[str], only: Collection[str] | None) -> SuiteRun:
        mixture = Mixture(old=old, edits=written)
        ran = (await laboratory.run(Experiment(title=title, files=mixture, only=only))).ran
        is_void = ran.command.trouble or ran.suite.unreliable
        return SuiteRun() if is_void else with_families_merged(ran.suite, baseline.unstable)

    old, after = baseline.run(), await run("the exam", own_tests, None)
    excuses = [*settings.get("may_fail", ()), *settings.get("may_change", ())]
    tests = _candidates(old, after, written)
    tests = [test for test in tests if test not in baseline.flaky and not matches(test, excuses)]
    if not tests:
        return ExamScore()
    before = await run("the exam on the old code", changed, tests)
    tests = [t for t in tests if t not in old.outcomes or before.fails(t) or after.fails(t)]
    tests = [t for t in tests if not (tier_of(t) == KEPT and before.fails(t))]
    tests = [t for t in tests if not _asks_for_what_is_missing(t, after, written.values())]
    for doubtful in (tests, after.failing):  # Chance must neither count nor start a dispute.
        if repeated := {*doubtful} & {*tests}:
            again = (await run("the exam again", own_tests, repeated)).outcomes
            tests = [t for t in tests if t not in repeated or again.get(t) == after.outcomes[t]]
    rows = [_compared(test, before, after) for test in tests]
    rows = [row._replace(message="") if hides else row for row in rows]
    messages = {} if hides else after.messages
    items: dict[str, ReviewItem] = {}
    for row in rows:
        if row.after == FAIL and (function := without_parameters(row.id)) not in items:
            path = after.files.get(row.id, "")
            texts = {path: written[path]} if path in written else written
            source = await to_thread.run_sync(_source_of, row.id, texts)
            item = _review_item(row, source, plain(messages.get(row.id, "")))
            items[function] = item._replace(paths=tuple(sorted({*changed} - {*own_tests})))
    return ExamScore(rows, list(items.values()))


def tier_of(test: str) -> str:
    """Return the word that begins the test's name, or its group's or file's. None is `stated`."""
    words = [word.lower() for word in _TIER.findall(without_parameters(test))]
    return words[-1] if words and STATED not in words else STATED


def exam_result(scores: Sequence[ExamScore]) -> Result:
    """Sum up the exam over all suites. A failure refuses nothing, since the test may be wrong.

    The result's items are the disputes. Its own question shows the `implied` tests that fail.
    """
    tests = [test for each in scores for test in each.tests]
    if not tests:
        return no_opinion("the exam has no test that counts")
    items = [item for each in scores for item in each.items]
    advice = [item.question for item in items if item.kind == IMPLIED][:_SHOWN_IMPLIED]
    result = Result(
        Status.PASS,
        output="\n\n".join(f"{item.new}\n{item.detail}" for item in items),
        tests=tests,
        question="\n\n".join(advice),
        items=[item for item in items if item.kind == DISPUTED],
    )
    disputed = [test.id for test in tests if test.note == DISPUTED]
    implied = [test.id for test in tests if test.note == IMPLIED]
    note = f"; it fails what the task only implies: {listed(implied)}" if implied else ""
    if disputed:
        total = counted(len(tests), "independent test")
        summary = f"the work fails {len(disputed)} of {total}: {listed(disputed)}{note}"
        return attrs.evolve(result, status=Status.OPEN, summary=summary, failures=len(disputed))
    passing = [test for test in tests if test.after == PASS]
    telling = sum(test.before == FAIL for test in passing)
    total = counted(len(passing), "independent test")
    return attrs.evolve(result, summary=f"{total} passed, of which {telling} failed before{note}")


def no_opinion(why: str) -> Result:
    return Result(Status.PASS, f"no second opinion: {why}")


def _candidates(old: SuiteRun, after: SuiteRun, written: Collection[str]) -> list[str]:
    """Return the tests that may be the exam's. A runner may not say in which file a test is."""
    return [
        test
        for test in (*after.passing, *after.failing)
        if test != WHOLE_COMMAND
        and test not in after.unloaded
        and test not in after.embedded
        and not old.fails(test)
        and (not after.files.get(test) or after.files[test] in written)
    ]


def _asks_for_what_is_missing(test: str, run: SuiteRun, exam: Collection[bytes]) -> bool:
    """Tell whether the test itself names a missing module. The work's own imports count."""
    found = _MISSING.search(run.messages.get(test, "")) if run.fails(test) else None
    if found is None:
        return False
    name = re.compile(rb"(?<![\w.])%b(?!\w)" % re.escape("".join(found.groups("")).encode()))
    return any(map(name.search, exam))


def _compared(test: str, before: SuiteRun, after: SuiteRun) -> ComparedTest:
    was = FAIL if before.fails(test) else before.outcomes.get(test, "")
    if after.outcomes[test] == PASS:
        return ComparedTest(test, was, PASS, "independent")
    message = plain(after.messages.get(test, ""))
    note = IMPLIED if tier_of(test) == IMPLIED else DISPUTED
    return ComparedTest(test, was, FAIL, note, one_line(assertion_in(message) or message, 250))


def _review_item(test: ComparedTest, source: str, message: str) -> ReviewItem:
    failure = f"{test.id} fails"
    if message:
        failure += f":\n{message[:_MOST_MESSAGE_CHARS]}"
    question = "\n\n".join(filter(None, [_QUESTIONS[test.note], source, failure]))
    return ReviewItem(test.note, without_parameters(test.id), failure, question, new=source)


def _source_of(test: str, files: Mapping[str, bytes]) -> str:
    """Return the whole text of a test, or of its file if that is the only one and not parsed."""
    texts = {path: content.decode("utf-8-sig", "replace") for path, content in files.items()}
    for path, text in texts.items():
        for found in named_by(test, written_tests(path, text) or ()):
            first, last = found.lines
            source = textwrap.dedent("\n".join(text.split("\n")[first - 1 : last]))
            return source.replace("\r", "")[:_MOST_SOURCE_CHARS]
    return "".join(texts.values())[:_MOST_SOURCE_CHARS].rstrip() if len(texts) == 1 else ""
