"""Reading JUnit XML as runners really write it."""

import sys

import anyio
import pytest

from gungnir_loop.checks import CheckContext, CommandResult
from gungnir_loop.suites import junit_reports


def report(*cases, suite="s"):
    inner = "".join(cases)
    return f'<testsuites><testsuite name="{suite}">{inner}</testsuite></testsuites>'.encode()


def context_in(root):
    async def read(path):
        return (root / path).read_bytes()

    def stamp(path):
        return (root / path).read_bytes() if (root / path).exists() else None

    async def shell(command, _):
        ran = await anyio.run_process(["bash", "-c", command], cwd=root)
        return CommandResult(0, ran.stdout.decode())

    return CheckContext(answer="", read=read, stamp=stamp, shell=shell)


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        ('<testcase name="t" status="run"/>', "pass"),
        ('<testcase name="t"><flakyFailure/></testcase>', "pass"),
        ('<testcase name="t"><system-out>\nrunning 1 test\n</system-out></testcase>', "fail"),
        ('<testcase name="t" status="notrun"/>', "skip"),
        ('<testcase name="t" status="disabled"/>', "skip"),
        ('<testcase name="t" status="run" result="skipped"/>', "skip"),
        ('<testcase name="t"><skipped type="todo"/><failure/></testcase>', "skip"),
        ('<testcase name="t"><skipped/><error message="in teardown"/></testcase>', "fail"),
    ],
)
def test_only_a_test_that_ran_passes(case, outcome):
    assert [each.outcome for each in junit_reports.parse_report(report(case))] == [outcome]


def test_two_tests_of_one_name_count_apart():
    twins = '<testcase name="t"/>', '<testcase name="t"><skipped/></testcase>'
    assert [each.outcome for each in junit_reports.parse_report(report(*twins))] == ["pass", "skip"]


@pytest.mark.parametrize("escape", ["&#x1B;", "&#27;", "&#x001b;", "\x1b"])
def test_control_characters_in_a_message_are_left_out(escape):
    failure = f"<failure>{escape}[31mé&#10;&#x41;&#0;&#100;{escape}[0m</failure>"
    [case] = junit_reports.parse_report(report(f'<testcase name="t">{failure}</testcase>'))
    assert (case.outcome, case.message) == ("fail", "é\nAd")


def test_a_test_that_pytest_lists_twice_counts_once():
    cases = junit_reports.parse_report(
        report(
            '<testcase classname="a" name="t"/>',
            '<testcase classname="a" name="t"><error message="in teardown"/></testcase>',
            '<testcase classname="b" name="t"/>',
            suite="pytest",
        )
    )
    assert [(each.classname, each.outcome, each.message) for each in cases] == [
        ("a", "fail", "in teardown"),
        ("b", "pass", ""),
    ]


@pytest.mark.parametrize(
    ("names", "message", "is_load_error"),
    [
        ('classname="" name="tests.test_a"', "collection failure", True),
        ('classname="unittest.loader._FailedTest" name="test_a"', "ImportError", True),
        ('classname="a.test.ts" name="a.test.ts"', "Cannot find module", True),
        ('classname="a.FooTest" name="initializationError"', "", True),
        ('classname="a.test.ts" name="loads b.js"', "expected 1", False),
    ],
)
def test_a_load_error_is_told_from_a_failing_test(names, message, is_load_error):
    [case] = junit_reports.parse_report(
        report(f'<testcase {names}><error message="{message}"/></testcase>')
    )
    assert (case.outcome, case.is_load_error) == ("fail", is_load_error)


@pytest.mark.parametrize("where", ["out [1]", "./out [1]/", "**/*.xml", "out*/**"])
def test_a_folder_or_a_glob_gives_what_this_run_wrote_and_off_the_event_loop(tmp_path, where):
    folder, context = tmp_path / "out [1]" / "deep", context_in(tmp_path)
    folder.mkdir(parents=True)
    (folder / "stale.xml").write_bytes(report('<testcase name="stale"/>'))
    stale = anyio.run(junit_reports.report_stamps, where, context)
    with pytest.raises(ValueError, match="was not written"):
        anyio.run(junit_reports.read_reports, where, stale, context)

    for name in "ab":
        (folder / f"{name}.xml").write_bytes(report(f'<testcase name="{name}"/>'))
    on_the_loop, earlier = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: on_the_loop.add(frame.f_code.co_name))
    try:
        cases = anyio.run(junit_reports.read_reports, where, stale, context)
    finally:
        sys.setprofile(earlier)
    assert [each.name for each in cases] == ["a", "b"]
    assert "read_reports" in on_the_loop
    assert junit_reports.parse_report.__name__ not in on_the_loop

    (folder / "b.xml").write_text("<testsuite>")
    with pytest.raises(ValueError, match=r"b\.xml is no JUnit report"):
        anyio.run(junit_reports.read_reports, where, stale, context)
