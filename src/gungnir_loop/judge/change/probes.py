"""Running the tests on altered code, within a budget of time."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory
from gungnir_loop.runners import PASS
from gungnir_loop.suites.suite_run import EVERY_TEST, WHOLE_COMMAND, SuiteRun
from gungnir_loop.syntax.difference import Difference, Site
from gungnir_loop.syntax.source import Source
from gungnir_loop.text import counted

LEAST_BUDGET_SECONDS = 20
LONG_SUITE_SECONDS = 8
"""A suite of ten seconds may take a fifth less in any one run."""
_SHARE_FOR_NOTES = 0.1
_NARROWED_SECONDS = 1


class Probed(NamedTuple):
    """The outcome of one run on altered code."""

    tests_pass: bool
    all_passes: bool
    """So do the command's other steps, which may only be a linter that dislikes our edit."""
    is_whole: bool


class Reach(NamedTuple):
    """The changed statements that some tests run."""

    sites: frozenset[Site] = frozenset()
    is_complete: bool = False
    """The tests passed as ever, so they would have reached no other site."""
    is_whole: bool = False
    """All tests ran."""


@attrs.define
class Prober:
    """Runs tests on altered copies of the work.

    In each method `only` names the tests to run, or is None for all. A result of None means that
    time was short.
    """

    laboratory: Laboratory
    after: SuiteRun
    suite_seconds: float
    sites: Mapping[Site, Difference]
    old_files: Collection[str] = ()
    """They are as before the work in every run."""
    budget_in_suites: int = 1
    _left: float = attrs.field(init=False)
    _may_run_all: bool = attrs.field(default=True, init=False)

    def __attrs_post_init__(self) -> None:
        self._left = max(LEAST_BUDGET_SECONDS, self.budget_in_suites * self.suite_seconds)

    def limit_to_notes(self) -> None:
        """Spend little more time, since no further result can change the verdict."""
        if self.suite_seconds >= LONG_SUITE_SECONDS:
            for_notes = max(_NARROWED_SECONDS, _SHARE_FOR_NOTES * self.suite_seconds)
            self._left = min(self._left, for_notes)
            self._may_run_all = False

    async def reach(self, only: Collection[str] | None, sought: Collection[Site] = ()) -> Reach:
        """Find the sites that the tests run. Stop once all that are `sought` are found, if any are.

        Marks in the code see subprocesses too, and slow nothing down as tracing does.
        """
        edits, names = with_marks(self.sites, self.laboratory.marks_folder)
        title = f"the lines that {'the tests' if only is None else 'the witnesses'} run"
        probed, made = await self._run(title, edits, only, [names[site] for site in sought])
        sites = frozenset(site for site, name in names.items() if name in made)
        if probed is None or (sought and sites.issuperset(sought)):
            return Reach(sites)
        return Reach(sites, probed.tests_pass, probed.is_whole)

    async def pass_when_broken(self, only: Collection[str] | None) -> bool | None:
        """Tell whether the tests pass although every changed statement fails."""
        edits = _with_code(self.sites, lambda source, _: source.language.failure)
        return await self.pass_with("the changed code made to fail", edits, only)

    async def pass_with(
        self, title: str, edits: Mapping[str, bytes], only: Collection[str] | None
    ) -> bool | None:
        """Tell whether the tests pass with these files in place of the work's."""
        probed, _ = await self._run(title, edits, only)
        return probed.tests_pass if probed else None

    async def pass_when_emptied(
        self, entries: Sequence[Site], only: Collection[str] | None
    ) -> bool | None:
        """Tell whether the command passes although these functions return at once."""

        def early_return(source: Source, site: Site) -> str:
            return source.language.early_return(source.path, site.function.node)

        what = entries[0].function.name if len(entries) == 1 else "the new functions"
        edits = _with_code({entry: self.sites[entry] for entry in entries}, early_return)
        probed, _ = await self._run(f"{what} made to do nothing", edits, only)
        return probed.all_passes if probed else None

    async def _run(
        self,
        title: str,
        edits: Mapping[str, bytes],
        only: Collection[str] | None,
        sought_marks: Collection[str] | None = None,
    ) -> tuple[Probed | None, Collection[str]]:
        """Run the tests on altered code, and list the marks that it made, if it has any.

        Code that hangs or does not build has not passed.
        """
        left = self._left
        needed = self.suite_seconds if only is None and not sought_marks else _NARROWED_SECONDS
        is_affordable = left >= needed and (self._may_run_all or only is not None)
        if not (self.laboratory.files.view.is_private and is_affordable):
            return None, ()
        hang = 3 * self.suite_seconds + 5
        title = f"examining the change, {title}"
        experiment = Experiment(
            title=title if only is None else f"{title} ({counted(len(only), 'test')})",
            files=Mixture(old=self.old_files, edits=edits),
            only=only,
            forgive=[EVERY_TEST] if self.after.failing else (),
            timeout=min(left, hang),
            has_marks=sought_marks is not None,
            sought_marks=sought_marks or (),
        )
        seen = await self.laboratory.run(experiment)
        # A stored run counts as long as it took, so that the same experiments follow.
        self._left -= seen.seconds
        ran = seen.ran
        if ran.command.trouble or (ran.command.timed_out and left < hang):
            return None, seen.marks
        suite = ran.suite
        failing = set(suite.failing).difference(self.after.failing)
        beside = {WHOLE_COMMAND} if self.after.has_tests else set()
        if only is None:
            passed = len({*suite.passing} - beside) >= len({*self.after.passing} - beside)
            passed = passed and failing <= beside
        else:
            passed = all(suite.outcomes.get(test) == PASS for test in only)
        passed = passed and not ran.command.timed_out
        is_whole = only is None or not suite.is_selected
        return Probed(passed, passed and not failing, is_whole), seen.marks


def with_marks(
    sites: Mapping[Site, Difference], folder: Path
) -> tuple[dict[str, bytes], dict[Site, str]]:
    """Return the changed files with a mark at each site, and the name of each site's mark.

    Code that comes to a mark makes a file of that name in the folder.
    """
    names = {site: f"gungnirMark{number}" for number, site in enumerate(sites)}

    def mark(source: Source, site: Site) -> str:
        file = json.dumps(str(folder / names[site]), ensure_ascii=False)
        return source.language.mark(source.path, names[site], file)

    return _with_code(sites, mark, names), names


def _with_code(
    sites: Mapping[Site, Difference],
    code: Callable[[Source, Site], str],
    marks: Mapping[Site, str] | None = None,
) -> dict[str, bytes]:
    """Return the changed files with `code` put in at each of these sites."""
    by_file: dict[Difference, dict[Site, str]] = defaultdict(dict)
    for site, file in sites.items():
        by_file[file][site] = code(file.new, site)
    return {
        file.new.path: file.with_code(own, [marks[site] for site in own] if marks else ())
        for file, own in by_file.items()
    }
