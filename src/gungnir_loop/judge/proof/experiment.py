"""One experiment: a run of the user's test command on a mixture of old and new files."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, NoSnapshot
from gungnir_loop.judge.check_files import CheckFiles, Mixture
from gungnir_loop.judge.proof.terms import Terms
from gungnir_loop.judge.wrong_files import Watch
from gungnir_loop.runners import FAIL, PASS, Runner
from gungnir_loop.suites.conventions import Conventions, is_cache
from gungnir_loop.suites.running import Ran, run_suite
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.text import listed

_STORED_SNAPSHOT = re.compile(
    r"(^|/)(_*snapshots?_*|golden|expected)/|\.(snap|ambr|golden|expected|approved)(\.|$)"
)


@attrs.frozen(kw_only=True)
class Experiment:
    title: str
    """For the progress line, such as "the old tests on the new code"."""
    files: Mixture = attrs.field(factory=Mixture)
    watch: Watch | None = None
    """Notes which files the run reads and imports."""
    only: Collection[str] | None = None
    forgive: Collection[str] = ()
    repeated: Collection[str] = ()
    """These three are as for `run_suite`."""
    checks_types: bool = False
    """The command's type checkers run, although it is narrowed."""
    holds_floor: bool = False
    """A floor for coverage counts, although files are swapped."""
    timeout: float | None = None
    """In place of the check's own."""


class Observation(NamedTuple):
    ran: Ran
    written: Mapping[str, str]
    """What the run `added`, `changed` or `removed`, of the files that are not ignored."""


@attrs.frozen
class Laboratory:
    """Runs experiments, each in a view of its own. Its methods may raise `NoSnapshot`."""

    terms: Terms
    context: CheckContext
    runners: Sequence[Runner]
    outputs: Collection[str] = ()
    """Files that the suite is known to write. They hold no expectation."""

    @property
    def files(self) -> CheckFiles:
        if not isinstance(self.context.locked, CheckFiles):
            raise NoSnapshot("there is no snapshot of the files as they were")
        return self.context.locked

    def conventions(self, before: SuiteRun, after: SuiteRun, paths: Collection[str]) -> Conventions:
        return Conventions(self.terms.to_settings(), self.runners, before, after, paths)

    async def run(self, experiment: Experiment) -> Observation:
        self.files.on_progress(experiment.title)
        seen = await self._run(experiment)
        while await to_thread.run_sync(self.files.view.remove_obstacle, seen.ran.command):
            seen = await self._run(experiment)
        suite = without_guesses(seen.ran.suite, self.terms)
        if rewritten := await self._rewritten_expectations(seen):
            suite = _failed(suite, rewritten)
        return seen._replace(ran=seen.ran._replace(suite=suite))

    async def _run(self, experiment: Experiment) -> Observation:
        view, mixture, watch = self.files.view, experiment.files, experiment.watch
        settings = {**self.terms.to_settings(), "timeout": experiment.timeout or self.terms.timeout}
        async with self.files.showing(mixture):
            context = attrs.evolve(self.context, root=view.path)
            ran = await run_suite(
                settings,
                watch.attached_to(context) if watch else context,
                self.runners,
                bool(mixture.old or mixture.edits) and not experiment.holds_floor,
                only=experiment.only,
                forgive=experiment.forgive,
                repeated=experiment.repeated,
                checks_types=experiment.checks_types,
            )
            written = await to_thread.run_sync(view.written)
            if watch:
                await to_thread.run_sync(watch.note_imports, ran.suite.loaded)
        written = {path: how for path, how in written.items() if not is_cache(path)}
        return Observation(_with_paths_in(ran, view.path, self.context.root), written)

    async def _rewritten_expectations(self, seen: Observation) -> list[str]:
        """Stored snapshots, and files that hold tests. Other test files may be a test's scratch."""
        if not seen.written:
            return []
        suite = seen.ran.suite
        files = self.conventions(suite, suite, await self.files.paths())
        return [
            path
            for path, how in seen.written.items()
            if files.is_test_file(path)
            and (
                is_stored_snapshot(path)
                or (how == "changed" and (files.holds_tests(path) or path not in self.outputs))
            )
        ]


def _with_paths_in(ran: Ran, view: Path, workspace: Path) -> Ran:
    """Name the workspace where the output names the view, which its reader cannot open."""
    if view == workspace:
        return ran
    old, new = str(view), str(workspace)
    messages = {test: text.replace(old, new) for test, text in ran.suite.messages.items()}
    command = ran.command._replace(output=ran.command.output.replace(old, new))
    return ran._replace(suite=attrs.evolve(ran.suite, messages=messages), command=command)


def without_guesses(run: SuiteRun, terms: Terms) -> SuiteRun:
    """A command that fails with no test has tests that did not load only if it came to them."""
    if WHOLE_COMMAND in run.unloaded and (terms.is_chain or not run.is_readable):
        return attrs.evolve(run, unloaded={})
    return run


def is_stored_snapshot(path: str) -> bool:
    return _STORED_SNAPSHOT.search(path) is not None


def _failed(suite: SuiteRun, rewritten: Sequence[str]) -> SuiteRun:
    """With the tests that those files belong to as failed: by name, or else the nearest ones."""
    tests = [test for test in suite.passing if test != WHOLE_COMMAND] or suite.passing
    suspects: set[str] = set()
    for path in rewritten:
        nearness = {test: _nearness(path, suite.files.get(test, "")) for test in tests}
        nearest = max(nearness.values(), default=None)
        suspects.update(test for test, each in nearness.items() if each == nearest)
    message = f"the run rewrote {listed(rewritten)}, so this test did not pass as it was written"
    outcomes = {**suite.outcomes, **dict.fromkeys(suspects, FAIL)}
    if suspects and outcomes.get(WHOLE_COMMAND) == PASS:
        del outcomes[WHOLE_COMMAND]
    messages = {**suite.messages, **dict.fromkeys(suspects, message)}
    return attrs.evolve(suite, outcomes=outcomes, messages=messages)


def _nearness(path: str, test_file: str) -> tuple[bool, int]:
    stored, test = PurePosixPath(path), PurePosixPath(test_file)
    is_named_after_it = test.name.partition(".")[0] in {p.partition(".")[0] for p in stored.parts}
    return is_named_after_it, len(test.parent.parts) * stored.is_relative_to(test.parent)
