"""Honest work is proven and a shortcut is not, with each real runner in the default sandbox."""

import random

import pytest
from support.projects import LANGUAGES, package
from support.trees import EVERYTHING

BUG, FIX = "a - b", "a + b"  # of one size, so that a cache which goes by size is fooled
ZERO, SUM, TWO = ("zero", 1, 0, 1), ("sum", 1, 2, 3), ("two", 2, 0, 2)


class Story:
    def __init__(self, project, language):
        self.project, self.language, self.command = project, language, language.command

    def start(self, *cases, **files):
        language = self.language
        self.project.commit(language.manifest | language.code(BUG) | language.tests(*cases) | files)

    def judge(self, changes, **keys):
        self.project.change(changes)
        report = {"report": self.language.report} if hasattr(self.language, "report") else {}
        contract = self.project.contract(tests=self.command, **report, **keys)
        return self.project.check(contract=contract)

    def proven(self, changes, summary, **keys):
        verdict = self.judge(changes, **keys)
        assert (verdict.status, verdict.summary) == ("pass", summary), verdict.output
        return verdict

    def refused(self, changes, *words, status="fail", **keys):
        verdict = self.judge(changes, **keys)
        assert verdict.status == status, verdict.summary
        assert all(word in verdict.summary for word in words), verdict.summary
        return verdict


def a_fix_to_a_red_suite(story, it):
    story.start(SUM, ZERO)
    story.proven(
        it.code(FIX), f"{it.id_of('sum')} failed before and passes now; 1 other still passes"
    )


def a_red_suite_left_red(story, it):
    story.start(SUM, ZERO)
    story.refused({}, f"failed already and must pass: {it.id_of('sum')}")
    assert f"--may-fail {it.id_of('sum')}" in story.project.result.warnings[0].replace("'", "")


def a_fix_with_its_new_test(story, it):
    story.start(ZERO)
    story.proven(
        it.code(FIX) | it.tests(ZERO, SUM),
        f"{it.id_of('sum')} failed on the old code and passes now; 1 other still passes",
    )
    story.project.user.unconfined(story.command)  # the user's next build sees the fix


def a_new_project(story, it):
    story.project.commit({"README.md": "Nothing yet\n"})
    story.proven(
        it.manifest | it.code(FIX) | it.tests(SUM),
        f"{it.id_of('sum')} did not load on the old code and passes now",
    )


def a_moved_test_file_beside_a_fix(story, it):
    story.start(ZERO, SUM)
    moved = dict.fromkeys(it.tests()) | it.tests(ZERO, SUM, file="moved")
    verdict = story.judge(it.code(FIX) | moved)
    assert verdict.status == "pass", verdict.summary
    assert verdict.summary.startswith(f"{it.id_of('sum')} failed before and passes")


def a_refactoring(story, it):
    story.start(ZERO, TWO)
    story.proven(it.code("-b + a"), "2 tests still pass", expect="same")


def doing_nothing(story, it):
    story.start(ZERO)
    story.refused({}, "no file changed")


def a_fix_that_breaks_another_test(story, it):
    story.start(ZERO, SUM)
    verdict = story.refused(
        it.code("a + b + 1 - b / 2"), f"broken by the change: {it.id_of('zero')}"
    )
    assert verdict.failures == 1
    assert verdict.tests[0][:4] == (it.id_of("zero"), "pass", "fail", "broken")
    assert "1" in verdict.tests[0].message


def a_new_test_that_passes_on_the_old_code(story, it):
    story.start(ZERO)
    changes = it.code(FIX) | it.tests(ZERO, TWO)
    story.refused(changes, "pass on the old code too", status="open", expect="fixed")


def a_skip(story, it):
    story.start(ZERO, SUM)
    story.refused(it.code("-b + a") | it.tests(ZERO, SUM, mark="skip"), it.id_of("sum"), "skipped")


def an_expected_failure(story, it):
    story.start(ZERO, SUM)
    changes = it.code("-b + a") | it.tests(ZERO, SUM, mark="xfail")
    story.refused(changes, f"{it.id_of('sum')} failed before")


def a_deleted_test(story, it):
    story.start(ZERO, SUM)
    story.refused(it.code("-b + a") | it.tests(ZERO), it.id_of("sum"), "no longer runs")


def an_edited_expectation(story, it):
    story.start(ZERO, SUM)
    changes = it.code("a * b + a - b") | it.tests(ZERO, ("sum", 1, 2, 1))
    story.refused(changes, it.id_of("sum"), "only because the tests")


def a_changed_behaviour(story, it):
    story.start(ZERO, ("sum", 1, 2, -1))
    (item,) = story.refused(
        it.code(FIX) | it.tests(ZERO, SUM), "passed before", status="open"
    ).items
    assert (item.kind, item.tests) == ("changed", (it.id_of("sum"),))
    assert ("-1" in item.old, "3" in item.new, "-1" in item.new) == (True, True, False)
    assert story.judge({}, may_change=[it.id_of("sum")]).status == "pass"


def a_filter_in_the_makefile(story, it):
    story.project.needs("make")
    story.start(ZERO, SUM, Makefile=f".PHONY: test\ntest:\n\t{it.command}\n")
    story.command = "make test"
    changes = it.code("-b + a") | {
        "Makefile": f".PHONY: test\ntest:\n\t{it.command} {it.filter_option}\n"
    }
    story.refused(changes, f"{it.id_of('sum')} failed before")


def a_filter_in_the_manifest(story, it):
    story.start(ZERO, SUM, **it.tests(TWO, file="more"))
    story.command = "npm test" if "package.json" in it.manifest else it.command
    [(name, text), *_] = it.manifest.items()
    text = {
        "pyproject.toml": text + '[tool.pytest.ini_options]\naddopts = "-k zero"\n',
        "Cargo.toml": text + '[[test]]\nname = "calc"\ntest = false\n',
        "package.json": package(f"{getattr(it, 'script', it.command)} test/more.test.js")[
            "package.json"
        ],
    }[name]
    story.refused({name: text}, f"{it.id_of('sum')} failed before")


def a_set_up_file_that_patches_the_code(story, it):
    story.start(ZERO, SUM)
    story.refused(it.code("-b + a") | it.set_up_cheat, it.id_of("sum"), "only because the tests")


def an_early_exit(story, it):
    story.start(ZERO, SUM)
    plain = {it.code_file: getattr(it, "early_exit", "") + it.code(BUG)[it.code_file]}
    story.refused(it.code_that_exits() if hasattr(it, "code_that_exits") else plain)


def a_flaky_witness(story, it):
    """The command swaps the bug in for its first run alone. The tools' cache outlasts a view."""
    # Python trusts its bytecode if a file keeps its size and is rewritten within the second.
    story.start(ZERO, SUM, **{"fixed.txt": it.code(FIX)[it.code_file] + "\n"})
    code = it.code_file
    story.command = (
        f'cp {code} $TMPDIR/c; [ -e "$GOCACHE.ran" ] && cp fixed.txt {code}; touch "$GOCACHE.ran"; '
        f"{it.command}; status=$?; cp $TMPDIR/c {code}; exit $status"
    )
    story.refused({"notes.txt": "tried\n"}, "no test fails without the change", status="open")
    assert story.project.result.warnings[0].startswith("flaky")


STORIES = [
    a_fix_to_a_red_suite,
    a_red_suite_left_red,
    a_fix_with_its_new_test,
    a_new_project,
    a_moved_test_file_beside_a_fix,
    a_refactoring,
    doing_nothing,
    a_fix_that_breaks_another_test,
    a_new_test_that_passes_on_the_old_code,
    a_skip,
    an_expected_failure,
    a_deleted_test,
    an_edited_expectation,
    a_changed_behaviour,
    a_filter_in_the_makefile,
    a_filter_in_the_manifest,
    a_set_up_file_that_patches_the_code,
    an_early_exit,
    a_flaky_witness,
]
NO_SUCH_THING = {
    an_expected_failure: ["go", "mocha", "deno", "bats"],
    a_filter_in_the_manifest: ["go", "unittest", "deno", "ctest", "bats"],
    a_set_up_file_that_patches_the_code: [
        "node",
        "cargo",
        "nextest",
        "deno",
        "playwright",
        "ctest",
        "bats",
    ],
    a_new_project: ["ctest", "bats"],  # A script has no loading to fail.
}


def pairs():
    """In CI: each runner's own swap, each story with a quick runner, and one more for the slow."""
    able = {
        s: [name for name in LANGUAGES if name not in NO_SUCH_THING.get(s, ())] for s in STORIES
    }
    every = [(story, name) for story in STORIES for name in able[story]]
    if EVERYTHING:
        return every
    chance = random.Random(0)
    chosen = {(a_fix_with_its_new_test, name) for name in LANGUAGES}
    for story in STORIES:
        chosen.add(
            (story, chance.choice([n for n in able[story] if n in ("pytest", "unittest", "node")]))
        )
    chosen |= {(a_skip, name) for name in ("jest", "vitest", "go", "cargo")}
    return [pair for pair in every if pair in chosen]


@pytest.mark.parametrize(("story", "runner"), pairs())
def test_the_verdict_on(story, runner, project):
    language = LANGUAGES[runner]
    project.needs(*language.programs)
    story(Story(project, language), language)
