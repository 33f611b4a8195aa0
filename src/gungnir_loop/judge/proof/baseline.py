"""The run at the lock, as it is kept in the ledger."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from gungnir_loop.checks import ComparedTest, Settings
from gungnir_loop.runners import FAIL, PASS
from gungnir_loop.stored import from_stored, stored, to_stored
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, Start, SuiteRun, family_of

_KEY = "before"


@stored(
    "tests unloaded readable support embedding flaky unstable outputs denial",
    later="reused fail_alone cut_short unreliable after_the_work runners",
)
@attrs.frozen(kw_only=True)
class Baseline:
    """The results of a suite on the old state."""

    tests: dict[str, dict[str, list[str]]]
    """Ids by file and outcome. A leading tab stands for the file's own path."""
    unloaded: dict[str, str]
    readable: bool
    support: list[str]
    embedding: list[str]
    """Files of code that hold tests."""
    flaky: list[str] = attrs.field(factory=list)
    unstable: list[str] = attrs.field(factory=list)
    """Families that an earlier release stored as one test each, since their ids moved."""
    outputs: list[str] = attrs.field(factory=list)
    """Files that the suite writes. They are nobody's work."""
    denial: str = ""
    """What the sandbox refused the suite, if it has failures."""
    reused: bool = False
    """It was kept from an earlier check."""
    fail_alone: list[str] = attrs.field(factory=list)
    """Failing tests that also failed when only those were run."""
    cut_short: bool = False
    """A runner ended in the middle of its tests."""
    unreliable: str = ""
    after_the_work: bool = False
    """It was taken with the ignored files as the work left them."""
    runners: list[str] = attrs.field(factory=list)
    """The names of those that were started."""

    @classmethod
    def of(cls, run: SuiteRun, flaky: Sequence[str] = ()) -> Self:
        """Build a baseline from a run on the old state and the tests found to be flaky."""
        return cls(
            tests=_by_file(run.outcomes, run.files),
            unloaded={test: each for test, each in run.unloaded.items() if test not in flaky},
            readable=run.is_readable,
            support=sorted(run.support),
            embedding=sorted({run.files.get(test, "") for test in run.embedded} - {""}),
            flaky=list(flaky),
            cut_short=not all(start.finished for start in run.starts),
            unreliable=run.unreliable,
            runners=sorted({start.runner for start in run.starts}),
        )

    @classmethod
    def among(cls, settings: Settings) -> Self:
        """Read the baseline from a check's settings."""
        return from_stored(settings[_KEY], cls)

    def to_settings(self) -> dict[str, Any]:
        return {_KEY: to_stored(self)}

    def run(self) -> SuiteRun:
        """Return the baseline as a run of the suite."""
        outcomes, files = {}, {}
        for file, by_outcome in self.tests.items():
            for outcome, names in by_outcome.items():
                tests = [file + name[1:] if file and name[:1] == "\t" else name for name in names]
                outcomes.update(dict.fromkeys(tests, outcome))
                files.update(dict.fromkeys(tests if file else (), file))
        embedding = set(self.embedding)
        return SuiteRun(
            outcomes,
            self.unloaded,
            files=files,
            embedded={test: "" for test, file in files.items() if file in embedding},
            support=self.support,
            is_readable=self.readable,
            starts=[Start(name, finished=not self.cut_short) for name in self.runners or [""]],
            unreliable=self.unreliable,
        )


def baseline_after(baseline: Settings, tests: Sequence[ComparedTest], command: str) -> Settings:
    """Build the baseline of the workspace that a verdict saw, with no further run."""
    old = Baseline.among(baseline)
    outcomes = {WHOLE_COMMAND if t.id == command else t.id: t.after for t in tests if t.after}
    if FAIL not in outcomes.values():
        outcomes[WHOLE_COMMAND] = PASS
    return attrs.evolve(
        old,
        tests=_by_file(outcomes, old.run().files),
        unloaded={test: each for test, each in old.unloaded.items() if outcomes.get(test) == FAIL},
        readable=outcomes.keys() != {WHOLE_COMMAND},
        fail_alone=[],
        cut_short=False,
    ).to_settings()


def with_families_merged(run: SuiteRun, families: Sequence[str]) -> SuiteRun:
    """Return the run with each of these families as one test, which fails if any member does."""
    if not families:
        return run
    outcomes: dict[str, str] = {}
    files, messages = dict(run.files), dict(run.messages)
    for test, outcome in run.outcomes.items():
        name = family if (family := family_of(test)) in families else test
        if outcome == FAIL or outcomes.get(name, PASS) == PASS:
            outcomes[name] = outcome
            files[name], messages[name] = files.get(test, ""), messages.get(test, "")
    return attrs.evolve(run, outcomes=outcomes, files=files, messages=messages)


def _by_file(
    outcomes: Mapping[str, str], files: Mapping[str, str]
) -> dict[str, dict[str, list[str]]]:
    grouped: dict[str, dict[str, list[str]]] = {}
    for test, outcome in outcomes.items():
        file = "" if test.startswith("\t") else files.get(test, "")
        name = "\t" + test[len(file) :] if file and test.startswith(file) else test
        grouped.setdefault(file, {}).setdefault(outcome, []).append(name)
    return grouped
