"""Tools that start test runners: Make, Maven, Gradle, Turborepo and Nx.

Several of them keep results, which must not stand in for a run.
"""

import json
import re
import shlex
from pathlib import PurePosixPath

from gungnir_loop.runners import Runner, SuiteSetup
from gungnir_loop.suites.injection import copy_hooks

_TEST_RULE = re.compile(r"^(?:[\w-]*test[\w-]*|check)\s*:(?!=)(.*(?:\n[\t ].*)*)", re.MULTILINE)
_VARIABLE = re.compile(r"^(?:export\s+)?\w*(?:TEST|JEST|NODE_OPTIONS)\w*\s*[:?+]?=.*", re.MULTILINE)
_GRADLE = re.compile(r"(?<![^\s;&|(])[\w./-]*\bgradlew?(?![^\s;&|)])")
_MAVEN = re.compile(r"\bmvnw?\b")
_ALWAYS_TEST = """\
allprojects {
    tasks.withType(Test).configureEach {
        outputs.upToDateWhen { false }
        outputs.cacheIf { false }
        if (GOES_ON) { ignoreFailures = true }
    }
}
"""
# A daemon would outlive the run, and remember other files than this run's.
_NO_TASK_CACHES = {
    "NX_SKIP_NX_CACHE": "true",
    "NX_SKIP_REMOTE_CACHE": "true",
    "NX_DAEMON": "false",
    "TURBO_DAEMON": "false",
}


class Make(Runner):
    """Finds the rules and variables of a Makefile that say how the tests are run."""

    name = "make"

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name.lower() in ("makefile", "gnumakefile", "justfile")

    def settings_in(self, path: str, text: str) -> object:
        return [part.split() for part in _TEST_RULE.findall(text) + _VARIABLE.findall(text)]


def attach_to_java_builds(setup: SuiteSetup) -> bool:
    """Have Gradle run, and so report, tests that it takes for up to date.

    Return True if the command's build tool was also told to go on past failing tests.
    """
    is_maven = bool(_MAVEN.search(setup.command))
    if is_maven and setup.goes_on:
        setup.prepend("MAVEN_OPTS", "-Dmaven.test.failure.ignore=true")
    programs = dict.fromkeys(_GRADLE.findall(setup.command))
    script = setup.folder / "always-test.gradle"
    if programs:
        script.write_text(_ALWAYS_TEST.replace("GOES_ON", str(setup.goes_on).lower()))
    option = f"--init-script {shlex.quote(str(script))}"
    for program in programs:
        setup.command = f'{program}() {{ command {program} {option} "$@"; }}; {setup.command}'
    return setup.goes_on and (is_maven or bool(programs))


def disable_task_caches(setup: SuiteSetup) -> None:
    """Have Turborepo and Nx run every task. Call it last, since the runners' hooks include ours."""
    for variable, value in _NO_TASK_CACHES.items():
        setup.export(variable, value)
    if copy_hooks("node", setup):
        hook = json.dumps(str(setup.folder / "node" / "turbo.cjs"), ensure_ascii=False)
        setup.prepend("NODE_OPTIONS", f"--require {hook}")
