"""Whether the witnesses exercise the change, and which lines the tests leave open.

| What the experiments show                                      | What follows        |
|----------------------------------------------------------------|---------------------|
| The witnesses run no changed statement, and pass if those fail | They are no witness |
| A script passes although its last line fails                   | It is no witness    |
| All tests pass with every new function emptied                 | They are no witness |
| No test runs a changed statement                               | Review: `unrun`     |
| All tests pass with one new function emptied                   | Review: `unchecked` |
| There was no time to tell, or the altered code did not run     | Review: `untried`   |

The first and third hold only if the witnesses can rest on nothing else, such as a table or a data
file. The experiments that can refuse come first, so that they get the time.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import REVIEW_REASONS, ToReview
from gungnir_loop.judge.change.code_change import CodeChange
from gungnir_loop.judge.change.notes import notes_from_source
from gungnir_loop.judge.change.probes import Prober, Reach
from gungnir_loop.judge.change.suite_sources import SuiteSources
from gungnir_loop.judge.proof.evidence import Evidence
from gungnir_loop.judge.proof.experiment import Laboratory
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.syntax.difference import Site
from gungnir_loop.syntax.source import language_of
from gungnir_loop.text import listed

MOST_PLACES = 200
_MAY_EXIT_WITH_ZERO = re.compile(r"""(exit|Exit|quit)\((?!\s*[1-9"'])|\.main\(""")
_SUITES_FOR_OLD_TESTS = 3
"""The time for them. Each new function takes a whole run, since no witness points to it."""


class Examined(NamedTuple):
    review: Sequence[ToReview]
    shallow: str = ""
    """Why the witnesses do not show the change, if they do not."""
    none_ran: bool = False
    """It was seen that no test runs any changed statement."""


async def examine(
    laboratory: Laboratory,
    change: CodeChange,
    after: SuiteRun,
    sources: SuiteSources,
    witnesses: Collection[str],
    suite_seconds: float,
) -> Examined:
    """Find out whether the witnesses exercise the change, and what the tests leave open.

    `witnesses` is empty if no fix is expected.
    """
    sites = await to_thread.run_sync(change.sites)
    prober = Prober(laboratory, after, suite_seconds, sites)
    # The command counts as a test only if it runs a script. Otherwise it may be a linter.
    tests = [test for test in witnesses if test != WHOLE_COMMAND or sources.scripts]
    found = await to_thread.run_sync(notes_from_source, change, after, sources, witnesses)
    found += change.beyond_tests()
    shallow = await _why_a_script_ends_early(prober, sources) if WHOLE_COMMAND in tests else ""
    if not sites:
        return Examined(_most_telling(found), shallow)
    only_by_calls = not await to_thread.run_sync(change.acts_without_a_call)
    examination = _Examination(prober, tests)
    may_refuse = only_by_calls and len(tests) == len(witnesses)
    shallow = shallow or await examination.why_witnesses_are_shallow(may_refuse)
    if witnesses:
        prober.limit_to_notes()
    found += await examination.uncovered_places()
    return Examined(_most_telling(found), shallow, only_by_calls and examination.none_ran)


async def _why_a_script_ends_early(prober: Prober, sources: SuiteSources) -> str:
    """Return a message if the test scripts stop before their end, or else an empty string.

    To find out, add a failure at the end of each script and see if the command still passes.
    """
    edits = {}
    for path in sources.scripts:
        text, language = sources.test_files[path], language_of(path, sources.languages)
        if language is None or _MAY_EXIT_WITH_ZERO.search(text):
            return ""  # It may end early of its own accord.
        edits[path] = f"{text}\n{language.failure}\n".encode()
    passes = await prober.pass_with("the script made to fail at its end", edits, [WHOLE_COMMAND])
    return f"{listed(list(edits))} does not run to its end" if passes else ""


async def gaps_in_old_tests(
    laboratory: Laboratory, change: CodeChange, evidence: Evidence, suite_seconds: float
) -> list[ToReview]:
    """Return the changed code that the old tests, as they were written, are not seen to cover."""
    changes = evidence.changes
    sites = await to_thread.run_sync(change.sites)
    sites |= {site: each for each in change.sources for site in each.redefined}
    if not sites:
        return []
    old_tests = set(changes.tests).difference(changes.needed_by_code)
    prober = Prober(
        laboratory, evidence.before, suite_seconds, sites, old_tests, _SUITES_FOR_OLD_TESTS
    )
    return _most_telling(await _Examination(prober, ()).uncovered_places())


@attrs.define
class _Examination:
    """The experiments on one change, with what they have shown so far."""

    prober: Prober
    witnesses: Sequence[str]
    none_ran: bool = attrs.field(default=False, init=False)
    _by_witnesses: Reach = attrs.field(factory=Reach, init=False)
    _marks_are_blind: bool = attrs.field(default=False, init=False)
    """The code runs where it cannot write a file, as in a browser."""
    _unnoticed: dict[tuple[Site, ...], bool | None] = attrs.field(factory=dict, init=False)

    @property
    def _new(self) -> list[Site]:
        """Return the entries of the new functions."""
        return [
            Site(function)
            for file in dict.fromkeys(self.prober.sites.values())
            for function in file.new_functions
        ]

    async def why_witnesses_are_shallow(self, may_refuse: bool) -> str:
        """Find what the witnesses run, and return why they show nothing, if they do not."""
        if not self.witnesses:
            return ""
        reach = self._by_witnesses = await self.prober.reach(self.witnesses)
        if not (may_refuse and reach.is_complete):
            return ""
        if not reach.sites:
            passes = await self.prober.pass_when_broken(self.witnesses)
            self._marks_are_blind = passes is False
            return f"no witness runs {self._named(self.prober.sites)}" if passes else ""
        new = self._new
        if not (new and self._lead_only_to(new, reach.sites)):
            return ""
        # Where no old function changed, a test that calls a new one is a witness.
        stand_alone = {site.function for site in self.prober.sites} <= {
            each.function for each in new
        }
        if await self._can_be_emptied(*new, witnesses_suffice=stand_alone):
            self._unnoticed |= {(entry,): True for entry in new}
            return f"the tests pass even with nothing in {self._named(new)}"
        return ""

    async def uncovered_places(self) -> list[ToReview]:
        """Return the changed code that no test runs, and the new functions that none checks."""
        reach, sites = self._by_witnesses, self.prober.sites
        if self._marks_are_blind:
            reach = Reach()
        elif len(reach.sites) < len(sites) and not reach.is_whole:
            whole = await self.prober.reach(None, sought=sites.keys() - reach.sites)
            reach = whole._replace(sites=whole.sites | reach.sites)
            if reach.is_complete and not reach.sites:
                reach = Reach(is_complete=bool(await self.prober.pass_when_broken(None)))
        self.none_ran = reach.is_complete and not reach.sites
        places = [*self._stretches(reach.sites, "unrun" if reach.is_complete else "untried")]
        for entry in filter(reach.sites.__contains__, self._new):
            if (unnoticed := await self._can_be_emptied(entry)) is not False:
                why = "unchecked" if unnoticed else "untried"
                places.append(ToReview(sites[entry].new.path, *entry.lines, why))
        return places

    async def _can_be_emptied(self, *entries: Site, witnesses_suffice: bool = False) -> bool | None:
        """Tell whether the tests pass with these functions emptied.

        The witnesses are asked first, since they are few and the likeliest to notice. If
        `witnesses_suffice`, their answer stands when there is no time for the whole suite.
        """
        if entries not in self._unnoticed:
            reach, passes = self._by_witnesses, None
            if not reach.sites.isdisjoint(entries) and not reach.is_whole:
                passes = await self.prober.pass_when_emptied(entries, self.witnesses)
            if passes is not False:
                by_all = await self.prober.pass_when_emptied(entries, None)
                passes = passes if by_all is None and witnesses_suffice else by_all
            self._unnoticed[entries] = passes
        return self._unnoticed[entries]

    @staticmethod
    def _lead_only_to(new: Sequence[Site], reached: Collection[Site]) -> bool:
        """Tell whether all that was reached is a new function or a call of one.

        Otherwise the fix may lie in an old function, and the new ones be beside the point.
        """
        functions = {entry.function for entry in new}
        names = {function.name for function in functions}
        return all(
            function in functions or (statement and statement.words & names)
            for function, statement in reached
        )

    def _stretches(self, reached: Collection[Site], why: str) -> Iterator[ToReview]:
        """Yield the sites that were not reached, joined while nothing that ran lies between."""
        with_statements = {site.function for site in self.prober.sites if site.statement}
        new = set(self._new)
        shown = (
            site
            for site in self.prober.sites
            if site.statement or site in new or site.function not in with_statements
        )
        for (_, ran), group in groupby(shown, lambda site: (site.function, site in reached)):
            if not ran:
                own = list(group)
                lines = [number for site in own for number in site.lines]
                yield ToReview(self.prober.sites[own[0]].new.path, min(lines), max(lines), why)

    def _named(self, sites: Iterable[Site]) -> str:
        names = (
            f"{site.function.name or 'the changed code'} in {self.prober.sites[site].new.path}"
            for site in sites
        )
        return listed(list(dict.fromkeys(names)))


def _most_telling(places: Collection[ToReview]) -> list[ToReview]:
    """Keep each line once, under the reason that says most."""
    order = list(REVIEW_REASONS)
    kept: list[ToReview] = []
    for place in sorted(set(places), key=lambda each: (order.index(each.why), each)):
        if len(kept) < MOST_PLACES and not any(
            each.path == place.path and each.start <= place.start and place.end <= each.end
            for each in kept
        ):
            kept.append(place)
    return kept
