"""Whether a suite tested the files of its view, or another copy of them.

An editable install may point at a second checkout, and Docker's daemon sees the user's folder
whatever the view holds. Either way the suite's result says nothing of the files that are judged.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection

import attrs

from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.judge.proof.experiment import Experiment, Laboratory, Observation
from gungnir_loop.judge.proof.wording import why_it_cannot_run
from gungnir_loop.suites.output.excerpts import plain
from gungnir_loop.suites.output.failures import failures_in
from gungnir_loop.suites.running import Ran
from gungnir_loop.suites.suite_run import SuiteRun
from gungnir_loop.text import in_line, one_line

_SOURCE = re.compile(
    r"\.(pyx?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|groovy|clj|cs|fs|rb|php|pl|pm|lua|exs?"
    r"|erl|hs|ml|swift|dart|zig|c|cc|cpp|cxx|h|hpp|m|r|jl|sh|bash)$",
    re.IGNORECASE,
)
# A tool reads these whichever copy of the code it then runs.
_BUILD_SCRIPT = re.compile(
    r"(^|/)(setup\.py|noxfile\.py|manage\.py|[^/]*(\.config|rc)\.[cm]?[jt]s)$"
)
_DAEMON_CLIENT = re.compile(r"\b(docker|podman|nerdctl|kubectl|bazel|bazelisk|ssh)\b")
_SHELL = (".sh", ".bash")
_ON_THE_WORK = "after the work"
_CURE = (
    "If it imports another copy, install this one (as with pip install -e .). "
    "If it hands its work to Docker or another daemon, add --in-place"
)


def is_source(path: str) -> bool:
    return _SOURCE.search(path) is not None


async def run_on_the_work(
    laboratory: Laboratory, before: SuiteRun, forgive: Collection[str]
) -> Observation | str:
    """The run after the work; or, with the cure, why it says nothing of these files."""
    terms, files = laboratory.terms, laboratory.files
    changes = await files.changes()
    changed = {path for path, how in changes.items() if how != "removed"}
    paths = {*await files.paths(), *changed} - (changes.keys() - changed)

    async def run(title: str, renewed: Collection[str]) -> tuple[Observation, Reading | None]:
        mixture = Mixture(renewed=list(filter(is_source, renewed)))
        experiment = Experiment(title=title, files=mixture, traced=changed, forgive=forgive)
        seen = await laboratory.run(experiment)
        if seen.opened is None or why_it_cannot_run(seen.ran) or seen.ran.command.timed_out:
            return seen, None
        sorts = laboratory.conventions(before, seen.ran.suite, paths)
        return seen, Reading(seen.opened, paths, changed, sorts.is_test_file)

    seen, reading = await run(_ON_THE_WORK, changed)
    command = one_line(terms.command, 80)
    for path, copy in seen.other_copies.items():
        return in_line(
            f"`{command}` imported {copy} in place of {path}, so it proves nothing about this "
            "folder's code. Install this folder instead, as with pip install -e ."
        )
    if reading and reading.missed_the_code(seen.ran, terms.command):
        # A build that is up to date reads no source.
        seen, reading = await run(f"{_ON_THE_WORK}, built afresh", paths)
        if reading and reading.missed_the_code(seen.ran, terms.command):
            return (
                f"`{command}` read none of the code in this folder, so it proves nothing about "
                f"it. {_CURE}"
            )
    return seen


@attrs.frozen
class Reading:
    """What the run on the work opened, beside what there was to open."""

    opened: Collection[str]
    paths: Collection[str]
    changed: Collection[str]
    """Without the files that were removed."""
    is_test_file: Callable[[str], bool]

    def code(self) -> set[str]:
        sources = (path for path in self.paths if is_source(path))
        code = {p for p in sources if not self.is_test_file(p) and not _BUILD_SCRIPT.search(p)}
        # A script that starts the tests is no sign of them, unless this is a project of scripts.
        scripts = Counter(path.endswith(_SHELL) for path in code)
        if scripts[True] < scripts[False]:
            return {path for path in code if not path.endswith(_SHELL) or path in self.changed}
        return code

    def missed_the_code(self, ran: Ran, command: str) -> bool:
        """Code that has no test is not read either, so one file that is read is enough."""
        code, suite = self.code(), ran.suite
        if not code or not self.changed or not code.isdisjoint(self.opened):
            return False
        began_here = any(
            path in self.changed or (is_source(path) and not path.endswith(_SHELL))
            for path in self.opened
        )
        if not began_here and suite.failing:
            # It may just have stopped early, for want of a server or a package.
            ran_tests = suite.has_tests or failures_in(plain(ran.command.output))
            return bool(ran_tests or _DAEMON_CLIENT.search(command))
        if code.isdisjoint(self.changed):
            return not began_here and not any(map(self.is_test_file, self.opened))
        # A run that broke on this view's files before it came to the code has failed rightly.
        return not (suite.failing and (suite.unloaded or not suite.has_tests))
