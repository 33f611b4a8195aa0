"""An exam: the tests that another session wrote for the same task, run on this work.

| A test of the exam | Then |
|---|---|
| passes each time | It counts for the work |
| fails each time | It is disputed: the worker sees it once, and then a person decides |
| does not load, is skipped or flaky, or the user has excused it | It does not count |
| asks for a module or a fixture that the work lacks | It does not count |

Its tests are the new ones, and the old ones that it has made to fail on either code. The work's own
test files are put back first, so that none of them has a say.
"""

import difflib
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from anyio import to_thread

from gungnir_loop.checks import ComparedTest, Result, Settings, Status
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof.baseline import Baseline, folded
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory
from gungnir_loop.judge.proof.terms import matches
from gungnir_loop.results import Exam
from gungnir_loop.runners import FAIL, PASS, Runner
from gungnir_loop.suites.conventions import Conventions
from gungnir_loop.suites.output.excerpts import plain
from gungnir_loop.suites.output.failures import assertion_in
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.text import counted, listed, one_line
from gungnir_loop.workspace.generated import is_cache
from gungnir_loop.workspace.snapshots import Snapshots

DISPUTED = "disputed"
_SHOWN_TESTS = 2
_SHOWN_CHARS = 500
_MISSING = re.compile(
    r"No module named '([\w.]+)'|fixture '(\w+)' not found|Cannot find (?:module|package) '(.+?)'"
)


class Marks(NamedTuple):
    tests: Sequence[ComparedTest] = ()
    """Those that count."""
    shown: Sequence[str] = ()
    """The first that fail, each with its source and its failure."""


def is_test_file(
    settings: Settings, runners: Sequence[Runner], paths: Collection[str]
) -> Callable[[str], bool]:
    """By the old state's run alone, since neither side may say what a test file is."""
    baseline = Baseline.among(settings) if "before" in settings else None
    old, outputs = (baseline.run(), baseline.outputs) if baseline else (SuiteRun(), [])
    is_test = Conventions(settings, runners, old, old, paths).is_test_file
    return lambda path: is_test(path) and not is_cache(path) and path not in outputs


def files_of(
    exam: Exam, settings: Settings, runners: Sequence[Runner], snapshots: Snapshots
) -> list[str]:
    """The test files that its author added or changed. Blocks."""
    is_test = is_test_file(settings, runners, snapshots.digests(exam.end).keys())
    changes = snapshots.differences(exam.start, exam.end)
    return [path for path, how in changes.items() if how != "removed" and is_test(path)]


async def sit(laboratory: Laboratory, settings: Settings, exam: Exam, hides: bool) -> Marks:
    """`settings` are the check's. If the run `hides` files, a failure's text might quote one."""
    runners, files = laboratory.runners, laboratory.files
    snapshots, baseline = Snapshots(files.workspace.root, files.home), Baseline.among(settings)

    def read() -> dict[str, bytes]:
        return {
            p: snapshots.read(exam.end, p) for p in files_of(exam, settings, runners, snapshots)
        }

    if not (written := await to_thread.run_sync(read)):
        return Marks()
    changed = await files.changes()
    own_tests = [
        *filter(is_test_file(settings, runners, {*await files.paths(), *changed}), changed)
    ]

    async def run(title: str, old: Collection[str], only: Collection[str] | None) -> SuiteRun:
        mixture = Mixture(old=old, edits=written)
        ran = (await laboratory.run(Experiment(title=title, files=mixture, only=only))).ran
        is_void = ran.command.trouble or ran.suite.unreliable
        return SuiteRun() if is_void else folded(ran.suite, baseline.unstable)

    old, after = baseline.run(), await run("the exam", own_tests, None)
    excuses = [*settings.get("may_fail", ()), *settings.get("may_change", ())]
    tests = _candidates(old, after, written)
    tests = [test for test in tests if test not in baseline.flaky and not matches(test, excuses)]
    if not tests:
        return Marks()
    before = await run("the exam on the old code", changed, tests)
    tests = [t for t in tests if t not in old.outcomes or before.fails(t) or after.fails(t)]
    tests = [t for t in tests if not _asks_for_what_is_missing(t, after, written.values())]
    for doubtful in (tests, after.failing):  # chance must neither count nor start a dispute
        if repeated := {*doubtful} & {*tests}:
            again = (await run("the exam again", own_tests, repeated)).outcomes
            tests = [t for t in tests if t not in repeated or again.get(t) == after.outcomes[t]]
    rows = [_compared(test, before, after) for test in tests]
    rows = [row._replace(message="") if hides else row for row in rows]
    shown = []
    for row in [row for row in rows if row.after == FAIL][:_SHOWN_TESTS]:
        path = after.files.get(row.id, "")
        paths = [path] if path in written else [*written]
        sources = [(await _old_text(laboratory, each), written[each]) for each in paths]
        parts = (row.id, _source(row.id, sources), row.message and f"It fails: {row.message}")
        shown.append("\n".join(filter(None, parts)))
    return Marks(rows, shown)


def result_of(marks: Sequence[Marks]) -> Result:
    """Over all suites. A failure refuses nothing, since the test may be the one that is wrong."""
    tests = [test for each in marks for test in each.tests]
    failing = [test.id for test in tests if test.after == FAIL]
    if not tests:
        return no_opinion("the exam has no test that counts")
    total = counted(len(tests), "independent test")
    if not failing:
        telling = sum(test.before == FAIL for test in tests)
        return Result(Status.PASS, f"{total} passed, of which {telling} failed before", tests=tests)
    shown = "\n\n".join([text for each in marks for text in each.shown][:_SHOWN_TESTS])
    question = (
        "Another session wrote tests from the task alone, without seeing your work. They are a "
        f"second opinion and may be mistaken. Your work fails {len(failing)} of them:\n\n{shown}"
    )
    summary = f"the work fails {len(failing)} of {total}: {listed(failing)}"
    return Result(
        Status.OPEN, summary, shown, tests=tests, failures=len(failing), question=question
    )


def no_opinion(why: str) -> Result:
    return Result(Status.PASS, f"no second opinion: {why}")


def _candidates(old: SuiteRun, after: SuiteRun, written: Collection[str]) -> list[str]:
    """A runner may not say in which file a test is."""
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
    """An import that fails in the code under test is a failure like any other."""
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
    return ComparedTest(test, was, FAIL, DISPUTED, one_line(assertion_in(message) or message, 250))


async def _old_text(laboratory: Laboratory, path: str) -> bytes:
    try:
        return await laboratory.files.read(path)
    except FileNotFoundError:
        return b""


def _source(test: str, files: Sequence[tuple[bytes, bytes]]) -> str:
    """The new lines from the test's name on, or else the first new ones after it."""
    name = re.split(r"::| > |[/.]", re.sub(r"\[.*\]$", "", test))[-1]
    for old, new in files:
        was, now = (each.decode(errors="replace").splitlines() for each in (old, new))
        naming = (n for n, line in enumerate(now) if re.search(rf"\b{re.escape(name)}\b", line))
        if (at := next(naming, None)) is not None:
            edits = difflib.SequenceMatcher(None, was, now).get_opcodes()
            for how, _, _, start, end in edits:
                if how != "equal" and end > at:
                    return "\n".join(now[max(start, at) : end])[:_SHOWN_CHARS].rstrip()
    return ""
