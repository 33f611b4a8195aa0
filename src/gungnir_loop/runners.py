"""What a plugin needs to teach the `tests` check another test runner."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Final, NamedTuple

import attrs

__all__ = ["FAIL", "PASS", "REPEATS", "REPORTS", "SKIP", "Case", "Embedded", "Runner", "SuiteSetup"]

PASS: Final = "pass"
FAIL: Final = "fail"
SKIP: Final = "skip"
"""Also an expected failure, and a test that is marked as still to do."""
REPEATS: Final = 8
"""How often a runner runs each test of `SuiteSetup.repeated`."""
REPORTS: Final = "GUNGNIR_TEST_REPORTS"
"""The variable that names the folder for reports. Unset it for whatever the tests start."""


class Case(NamedTuple):
    id: str
    """The same in every run of this test."""
    outcome: str
    file: str = ""
    """The file that holds it: absolute, or from the workspace's root."""
    message: str = ""
    covers: str | None = None
    """For a file or a package that did not load: how the ids of its tests begin."""
    embedded: str = ""
    """For a test that shares its file with code: its key in `Embedded.tests`."""
    total: int | None = None
    """With the outcome `ended`: how many tests the runner itself counted, if it says."""


class Embedded(NamedTuple):
    """A file of code, taken apart from the tests in it."""

    code: str
    tests: Mapping[str, str]
    """The source of each."""
    expectations: Mapping[str, Sequence[str]]
    """What each of them asserts."""


@attrs.define(kw_only=True)
class SuiteSetup:
    """One run of the user's command, as the runners prepare it."""

    command: str
    folder: Path
    """Outside the workspace, and gone after the run. The command can read and write it."""
    variables: dict[str, str] = attrs.field(factory=dict)
    prefixes: dict[str, tuple[str, str]] = attrs.field(factory=dict)
    shims: dict[str, str] = attrs.field(factory=dict)
    only: Sequence[str] | None = None
    """The ids, of any runner, that this run is for. A runner may leave its other tests out. It
    then reports `selected`, and exits 0 if none is left or only a coverage floor is missed."""
    repeated: Sequence[str] = ()
    """The ids of tests that a runner may run `REPEATS` times in its one process. It then reports
    `repeated`, and each test once: as failed if it ever did."""
    goes_on: bool = False
    """A runner that would fail only for its tests may report `forgiven` and exit 0."""

    def export(self, variable: str, value: str) -> None:
        self.variables[variable] = value

    def prepend(self, variable: str, value: str, separator: str = " ") -> None:
        """Put `value` in front of whatever the user has in that variable."""
        earlier = self.prefixes.get(variable, (value,))[0]
        self.prefixes[variable] = separator.join(dict.fromkeys([earlier, value])), separator

    def shim(self, program: str, script: str) -> None:
        """Run this bash first, whenever the command finds `program` on its PATH.

        It may change `$@` and the environment, or run `"$real"` itself and exit. Before that,
        `claim NAME` sets `$report` to a new report's path, and detaches us from the tests.
        """
        self.shims[program] = self.shims.get(program, "") + script + "\n"


class Runner:
    """Teaches the `tests` check one test runner. Subclass it, set `name` and write `attach`.

    Every runner is attached to every command, since `make test` may start any of them.
    """

    name: ClassVar[str]
    """Each start of the runner writes one report, `NAME.ANYTHING`, in the `REPORTS` folder."""
    test_files: ClassVar[Sequence[str]] = ()
    """Files that hold tests, as patterns in the manner of `.gitignore`."""
    support_files: ClassVar[Sequence[str]] = ()
    """Fixtures, stored snapshots, and files that only configure the runner."""
    reports_its_end: ClassVar[bool] = False
    """It reports `ended` unless it is cut short."""

    def attach(self, setup: SuiteSetup) -> None:
        """Arrange for a report, with no change to the project."""

    def read(self, report: str) -> Iterable[Case]:
        """Parse one report. By default each line is a JSON object with the fields of `Case`.

        The outcome `started` fails unless another follows. `support` marks a set-up file, and
        `collected` a test that is to run. `selected`, `forgiven` and `ended` need no id.
        """
        whole_lines = report[: report.rfind("\n") + 1].rstrip()
        unfinished: dict[str, Case] = {}
        for fields in json.loads("[" + whole_lines.replace("\n", ",") + "]"):
            case = Case(**fields)
            if case.outcome == "started":
                unfinished[case.id] = case
            else:
                unfinished.pop(case.id, None)
                yield case
        for case in unfinished.values():
            yield case._replace(outcome=FAIL, message="the run ended in the middle of this test")

    def is_manifest(self, path: str) -> bool:
        """Return whether this file is code that may have a section for this runner."""
        return False

    def settings_in(self, path: str, text: str) -> object:
        """Return that section, or something false. While it differs, the file is a test file."""
        return None

    def may_embed(self, path: str) -> bool:
        """Return whether this file is code that may hold tests."""
        return False

    def embedded_in(self, path: str, text: str) -> Embedded:
        """Take such a file's tests apart from its code."""
        return Embedded(text, {}, {})

    def graft(self, path: str, old: str, new: str) -> str | None:
        """Return the old code with the new text's tests, or None to leave the old file."""
        return None
