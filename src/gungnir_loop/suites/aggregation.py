"""Combining the reports of each start of a runner into the result of the whole run."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gungnir_loop.checks import CommandResult
from gungnir_loop.runners import FAIL, PASS, SKIP, Case, Runner
from gungnir_loop.suites.suite_run import EVERY_TEST, WHOLE_COMMAND, Start, SuiteRun, family_of

_SEVERITY = {SKIP: 0, PASS: 1, FAIL: 2}
_ADDRESS = re.compile(r"\b0x[\da-f]{8,16}(?=>)")
_COVERAGE_TOO_LOW = re.compile(
    r"coverage.*(not reached|not met|does not meet|less than fail-under)"
    r"|\nFile +\| % Funcs",  # Bun prints its table, and does not say that a floor was missed.
    re.IGNORECASE,
)


class Report(NamedTuple):
    runner: Runner
    cases: Iterable[Case]


class _ParsedReport:
    """One report's tests, apart from its notes, which are kept by their kind."""

    def __init__(self, report: Report) -> None:
        self.runner = report.runner
        self.notes: defaultdict[str, list[Case]] = defaultdict(list)
        results: list[Case] = []
        for case in report.cases:
            (results if case.outcome in _SEVERITY else self.notes[case.outcome]).append(case)
        self.tests = dict(_with_unique_ids(results))
        ends = self.notes["ended"]
        finished = bool(ends) or not self.runner.reports_its_end
        self.start = Start(
            self.runner.name, list(self.tests), finished, ends[-1].total if ends else None
        )

    @property
    def stops_the_command(self) -> bool:
        """Return whether a failing test made the runner exit with an error."""
        fails = any(case.outcome == FAIL for case in self.tests.values())
        return fails and not self.notes["forgiven"]

    def doubt(self, exit_code: int | None) -> str:
        """Return why we may have misread this runner, or nothing."""
        name, total = self.runner.name, self.start.total
        count = sum(case.covers is None for case in self.tests.values())
        if total is not None and total != count:
            return f"{name} counted {total} tests, but Gungnir read {count} from it"
        if self.runner.reports_its_end and total is None and not self.tests and exit_code == 0:
            return f"{name} started, but Gungnir read no test from it"
        return ""


def aggregate(
    reports: Iterable[Report],
    ran: CommandResult,
    root: Path,
    swapped: bool,
    forgive: Collection[str],
) -> SuiteRun:
    """Give each test its worst outcome over all reports, and the command one by its status.

    `swapped` says that some files are not the work's, so that a floor for coverage cannot hold.
    """

    @cache
    def within_workspace(file: str) -> str:
        path = file and os.path.relpath(root / file, root)
        return "" if path.startswith("../") else path

    def noted(kind: str) -> list[Case]:
        return [case for reading in readings for case in reading.notes[kind]]

    readings = list(map(_ParsedReport, reports))
    cases: dict[str, Case] = {}
    for reading in readings:
        for test, case in reading.tests.items():
            if test not in cases or _SEVERITY[case.outcome] > _SEVERITY[cases[test].outcome]:
                cases[test] = case
    outcomes = {test: case.outcome for test, case in cases.items()}
    unloaded = {test: case.covers for test, case in cases.items() if case.covers is not None}

    failing = {test for test, outcome in outcomes.items() if outcome == FAIL}
    forgiven = set(forgive)
    all_forgiven = EVERY_TEST in forgiven or forgiven.issuperset(map(family_of, failing - forgiven))
    went_on = bool(failing) and all_forgiven and not any(r.stops_the_command for r in readings)
    exit_code = None if ran.timed_out else ran.exit_code
    if exit_code == 0 and noted("forgiven") and not all_forgiven:
        exit_code = 1  # the runners go on past any test, since only we can tell whose id it is
    is_selected = bool(noted("selected"))
    if exit_code == 0:
        outcomes[WHOLE_COMMAND] = PASS
    elif went_on or not failing:
        # Old tests cannot cover new code, nor a few tests all of it.
        is_partial = (swapped or is_selected) and not ran.timed_out
        passes = is_partial and _COVERAGE_TOO_LOW.search(ran.output)
        unloaded |= {} if passes or outcomes else {WHOLE_COMMAND: ""}
        outcomes[WHOLE_COMMAND] = PASS if passes else FAIL
    doubt = next(filter(None, (reading.doubt(exit_code) for reading in readings)), "")
    cure = "; if this release of it is new to Gungnir, have it write JUnit XML and set `report`"
    return SuiteRun(
        outcomes,
        unloaded,
        files={test: within_workspace(case.file) for test, case in cases.items()},
        messages={test: case.message for test, case in cases.items() if case.message},
        embedded={test: case.embedded for test, case in cases.items() if case.embedded},
        support={within_workspace(case.file) for case in noted("support")} - {""},
        is_readable=bool(readings),
        exit_code=exit_code,
        starts=[reading.start for reading in readings],
        not_run={_stable_id(case.id) for case in noted("collected")} - cases.keys(),
        is_selected=is_selected,
        is_repeated=bool(noted("repeated")),
        unreliable=doubt and doubt + cure,
        loaded={case.id: case.file for case in noted("loaded")},
    )


def _with_unique_ids(cases: Iterable[Case]) -> Iterator[tuple[str, Case]]:
    """Yield each case with its id, which is numbered if an earlier case has the same."""
    seen: Counter[str] = Counter()
    for case in cases:
        test = _stable_id(case.id)
        seen[test] = number = seen.get(test, 0) + 1
        yield (test if number == 1 else f"{test} #{number}"), case


def _stable_id(test: str) -> str:
    """Return the id without memory addresses, which differ from run to run."""
    return _ADDRESS.sub("0x", test) if "0x" in test else test or "?"
