"""One experiment: a run of the user's test command on a mixture of old and new files."""

import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence, Set
from pathlib import Path, PurePosixPath

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, CommandResult, NoSnapshot
from gungnir_loop.judge.check_files import CheckFiles, Mixture
from gungnir_loop.judge.observation import Observation, Output, WatchNotes
from gungnir_loop.judge.proof.terms import Terms
from gungnir_loop.judge.wrong_files import Watch
from gungnir_loop.runners import FAIL, PASS, Runner
from gungnir_loop.suites.conventions import Conventions
from gungnir_loop.suites.execution import Ran, run_suite
from gungnir_loop.suites.suite_run import WHOLE_COMMAND, SuiteRun
from gungnir_loop.text import listed
from gungnir_loop.workspace.generated import is_cache, is_coverage_report
from gungnir_loop.workspace.views.mirror import listing_of, remove
from gungnir_loop.workspace.views.run_output import new_output
from gungnir_loop.workspace.views.view import ViewFolder

_POLL_SECONDS = 0.05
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
    may_hang: bool = False
    """It has new tests on the old code, whose bug may be that it never ends."""
    is_first: bool = False
    """It is the first, whole run on its files, which may serve as the work's or as a baseline."""
    most_age: float = 0
    """The age in seconds up to which a result from another scope will do."""
    has_marks: bool = False
    """Its code makes a file in `Laboratory.marks_folder` for each mark that it comes to."""
    sought_marks: Collection[str] = ()
    """With any, the run is ended once it has made them all."""

    def terms_of_result(self) -> list[tuple[str, object]]:
        """List what its result depends on, apart from its files."""
        apart = {"files", "watch", "most_age"}
        if self.is_first:
            apart |= {"title", "forgive", "holds_floor"}
        return [
            (name, sorted(value) if isinstance(value, Set | list | tuple) else value)
            for name, value in attrs.asdict(self, recurse=False).items()
            if name not in apart
        ]

    def is_served_by(self, seen: Observation) -> bool:
        """Tell whether a stored run with the same key saw all that this one would."""
        if self.watch and self.watch.changes and seen.notes.changes != self.watch.changes:
            return False
        if seen.was_offline and (self.watch or seen.ran.suite.fails(WHOLE_COMMAND)):
            return False
        return not seen.ran.suite.failing or set(seen.forgiven) == set(self.forgive)


@attrs.frozen
class Laboratory:
    """Runs experiments, each in a view of its own, unless the store has their results.

    Its methods may raise `NoSnapshot`.
    """

    terms: Terms
    context: CheckContext
    runners: Sequence[Runner]
    outputs: Collection[str] = ()
    """Files that the suite is known to write. They hold no expectation."""
    _marked_runs: list[tuple[Experiment, Observation]] = attrs.field(factory=list, init=False)
    """The runs that confirmed witnesses on marked code."""

    @property
    def files(self) -> CheckFiles:
        if not isinstance(self.context.locked, CheckFiles):
            raise NoSnapshot("there is no snapshot of the files as they were")
        return self.context.locked

    def conventions(self, before: SuiteRun, after: SuiteRun, paths: Collection[str]) -> Conventions:
        return Conventions(self.terms.to_settings(), self.runners, before, after, paths)

    @property
    def marks_folder(self) -> Path:
        """Return where marks are made. It is always the same, so that marked code is too."""
        return self.files.executor.scratch / "marks"

    async def run(
        self,
        experiment: Experiment,
        was_disturbed: Callable[[Ran], Awaitable[bool]] | None = None,
    ) -> Observation:
        """Return what an experiment shows. Every run of a suite comes through here.

        A run that `was_disturbed` is made again before anybody hears of it.
        """
        for done, marked in self._marked_runs:
            if done.files == experiment.files and set(done.repeated) == set(experiment.only or ()):
                return marked._replace(seconds=0)  # It takes nothing from a budget of time.
        key, seen = await to_thread.run_sync(self._look_up, experiment, abandon_on_cancel=True)
        if seen is None:
            self.files.on_progress(experiment.title)
            seen = await self._run(experiment)
            if was_disturbed and await was_disturbed(seen.ran):
                self.files.on_progress(experiment.title)
                seen = await self._run(experiment)
            while await to_thread.run_sync(self.files.view.remove_obstacle, seen.ran.command):
                seen = await self._run(experiment)
            if key is not None and seen.ran.command.trouble is None:
                await to_thread.run_sync(self._keep, key, seen)
        elif experiment.watch:
            experiment.watch.notes = seen.notes if experiment.watch.changes else WatchNotes()
        self.files.on_observed(seen)
        return await self._as_it_counts(seen)

    async def stored(self, experiment: Experiment) -> Observation | None:
        """Return what an experiment showed, if the store has that."""
        _, seen = await to_thread.run_sync(self._look_up, experiment, abandon_on_cancel=True)
        return seen and await self._as_it_counts(seen)

    async def _as_it_counts(self, seen: Observation) -> Observation:
        """Drop a run's guesses, and fail the tests that rewrote what they expect."""
        suite = without_guesses(seen.ran.suite, self.terms)
        if rewritten := await self._rewritten_expectations(seen):
            suite = _with_owners_failed(suite, rewritten)
        return seen._replace(ran=seen.ran._replace(suite=suite))

    def may_mark(self, experiment: Experiment) -> bool:
        """Tell whether an experiment just repeats witnesses on the work, in a view of its own."""
        if not experiment.only or set(experiment.repeated) != set(experiment.only):
            return False
        return experiment.files == Mixture() and self.files.view.is_private

    async def confirm_with_marks(
        self, experiment: Experiment, marked_files: Mapping[str, bytes]
    ) -> Ran | None:
        """Repeat witnesses on marked code, so that one run also shows which lines they reach.

        Return None if none ran, as when a linter or a compiler rejects the marks. A failure does
        count, or a flaky test would get a second chance.
        """
        marked = attrs.evolve(experiment, files=Mixture(edits=marked_files), has_marks=True)
        seen = await self.run(marked)
        outcomes = set(map(seen.ran.suite.outcomes.get, experiment.repeated))
        if outcomes == {None} or seen.ran.suite.unreliable:
            return None
        if outcomes == {PASS}:
            self._marked_runs.append((marked, seen))
        return seen.ran

    def _look_up(self, experiment: Experiment) -> tuple[str | None, Observation | None]:
        """Return the key of this run in the store, and the result if that has one."""
        store, terms = self.files.results, self.terms
        if store is None or (store.scope is None and not experiment.is_first):
            return None, None
        command = terms.command, terms.report, terms.timeout, [each.name for each in self.runners]
        key = store.key(self.files.digest(experiment.files), command, experiment.terms_of_result())
        found = store.load(key, Observation, experiment.most_age) if key else None
        if found is None or not experiment.is_served_by(found.result):
            return key, None
        if not found.is_new:
            store.note_use(has_failures=bool(found.result.ran.suite.failing))
        return key, found.result._replace(is_old=found.is_old)

    def _keep(self, key: str, seen: Observation) -> None:
        """Save an observation in the store of results, with its secrets masked."""
        store = self.files.results
        assert store is not None
        store.save(key, seen.masked(store.mask))

    async def _run(self, experiment: Experiment) -> Observation:
        """Run the experiment in the view, and return its results and the files that it wrote."""
        view, watch, began = self.files.view, experiment.watch, time.monotonic()
        async with self.files.showing(experiment.files):
            filled_ns = time.time_ns()
            if experiment.has_marks:
                ran, marks = await self._run_with_marks(experiment)
            else:
                ran, marks = await self._run_suite(experiment), []
            written = await to_thread.run_sync(view.written)
            written = {path: how for path, how in written.items() if not is_cache(path)}
            if watch:
                await to_thread.run_sync(watch.note_imports, ran.suite.loaded)
            output = Output.OTHER if written else Output.NONE
            if experiment.is_first and isinstance(view, ViewFolder) and not written:
                output = await to_thread.run_sync(_kind_of, new_output(view, filled_ns))
        return Observation(
            _with_paths_in(ran, view.path, self.context.root),
            written,
            seconds=time.monotonic() - began,
            notes=watch.notes if watch else WatchNotes(),
            marks=marks,
            output=output,
            forgiven=experiment.forgive,
            was_offline=self.files.executor.is_offline,
        )

    async def _run_suite(self, experiment: Experiment) -> Ran:
        """Run the test command with the experiment's options, in the view that is showing."""
        mixture, watch = experiment.files, experiment.watch
        context = attrs.evolve(self.context, root=self.files.view.path)
        return await run_suite(
            {**self.terms.to_settings(), "timeout": experiment.timeout or self.terms.timeout},
            context,
            self.runners,
            bool(mixture.old or mixture.edits) and not experiment.holds_floor,
            only=experiment.only,
            forgive=experiment.forgive,
            repeated=experiment.repeated,
            checks_types=experiment.checks_types,
            shell=watch.shell_in(context) if watch else None,
        )

    async def _run_with_marks(self, experiment: Experiment) -> tuple[Ran, list[str]]:
        """Run marked code, and list its marks. A run that is ended early counts as timed out."""
        folder, sought = self.marks_folder, set(experiment.sought_marks)
        remove(folder)  # Whoever holds the view has this folder too.
        folder.mkdir()

        async def end_when_found(run: anyio.CancelScope) -> None:
            while not sought.issubset(_names_in(folder)):  # noqa: ASYNC110
                await anyio.sleep(_POLL_SECONDS)
            run.cancel()

        ran = Ran(SuiteRun(), CommandResult(timed_out=True))
        try:
            async with anyio.create_task_group() as running:
                if sought:
                    running.start_soon(end_when_found, running.cancel_scope)
                ran = await self._run_suite(experiment)
                running.cancel_scope.cancel()
        except* NoSnapshot as failures:  # No caller expects it in a group.
            raise failures.exceptions[0] from None
        return ran, _names_in(folder)

    async def _rewritten_expectations(self, seen: Observation) -> list[str]:
        """Return the stored snapshots and files of tests that a run rewrote.

        Other test files may be a test's scratch.
        """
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


def _kind_of(written: Iterable[str]) -> Output:
    kind = Output.NONE
    for path in written:
        if not is_coverage_report(path):
            return Output.OTHER
        kind = Output.COVERAGE
    return kind


def _names_in(folder: Path) -> list[str]:
    """List the names in a folder. A mark is a file, or in some languages a folder."""
    files, folders = listing_of(str(folder))
    return sorted({*files, *folders})


def _with_paths_in(ran: Ran, view: Path, workspace: Path) -> Ran:
    """Name the workspace where the output names the view, which its reader cannot open."""
    if view == workspace:
        return ran
    old, new = str(view), str(workspace)
    messages = {test: text.replace(old, new) for test, text in ran.suite.messages.items()}
    command = ran.command._replace(output=ran.command.output.replace(old, new))
    return ran._replace(suite=attrs.evolve(ran.suite, messages=messages), command=command)


def without_guesses(run: SuiteRun, terms: Terms) -> SuiteRun:
    """Drop the guess that the tests did not load, where the command may not have reached them.

    A command that fails with no test has tests that did not load only if it came to them.
    """
    if WHOLE_COMMAND in run.unloaded and (terms.is_chain or not run.is_readable):
        return attrs.evolve(run, unloaded={})
    return run


def is_stored_snapshot(path: str) -> bool:
    """Tell whether a path is named like the expected output of a snapshot test."""
    return _STORED_SNAPSHOT.search(path) is not None


def _with_owners_failed(suite: SuiteRun, rewritten: Sequence[str]) -> SuiteRun:
    """Mark as failed the tests that these files belong to: by name, or else the nearest."""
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
    """Rank a stored snapshot by how surely it belongs to a test file: by name, then by folder."""
    stored, test = PurePosixPath(path), PurePosixPath(test_file)
    is_named_after_it = test.name.partition(".")[0] in {p.partition(".")[0] for p in stored.parts}
    depth = len(test.parent.parts) if stored.is_relative_to(test.parent) else 0
    return is_named_after_it, depth
