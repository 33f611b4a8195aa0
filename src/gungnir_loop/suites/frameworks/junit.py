"""Any runner that writes JUnit XML, such as Maven and Gradle."""

import re
from pathlib import PurePosixPath
from typing import ClassVar

from gungnir_loop.checks import CheckContext, Settings
from gungnir_loop.runners import FAIL, Case, Runner
from gungnir_loop.suites.junit_reports import JUnitCase

_USUAL_PLACES = {
    r"\bmvnw?\b": "**/target/*-reports/TEST-*.xml",
    r"\bgradlew?\b": "**/build/test-results/**/*.xml",
}
_MODULE_OF_REPORT = re.compile(r"(.+)/(?:target/[^/]+-reports|build/test-results)/")
_BUILD_ROOTS = ("pom.xml", "settings.gradle", "settings.gradle.kts")
# What follows the workspace's path where javac, through either tool, or kotlinc names an error.
_COMPILER_ERROR = (
    r"^(?:\[ERROR\] |e: (?:file://)?|(?=.*: error: )){root}/(.+?)/src/.+\.\w+:\[?\d+.*"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class JUnit(Runner):
    name = "junit"
    test_files: ClassVar = tuple(
        f"**/src/*[tT]est/**/*.{end}" for end in ("java", "kt", "scala", "groovy")
    )
    support_files: ClassVar = ("**/src/testFixtures/", "**/src/*Test/")


def report_pattern(settings: Settings) -> str | None:
    """Return where the command writes JUnit XML: as the check says, or as its build tool does."""
    usual = (place for tool, place in _USUAL_PLACES.items() if re.search(tool, settings["tests"]))
    return settings.get("report") or next(usual, None)


class Modules:
    """Begins each id with its module's folder, in a build of several modules."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._prefixes: dict[str, str] = {}

    def as_case(self, found: JUnitCase) -> Case:
        case, module = _as_case(found), _MODULE_OF_REPORT.match(found.report)
        prefix = self._prefix(module[1]) if module else ""
        covers = None if case.covers is None else prefix + case.covers
        return case._replace(id=prefix + case.id, covers=covers)

    def not_compiled(self, output: str) -> list[Case]:
        """Return a failure for each module that did not compile, since it wrote no report."""
        pattern = _COMPILER_ERROR.format(root=re.escape(str(self._context.root)))
        cases: dict[str, Case] = {}
        for error in re.finditer(pattern, _COLOUR.sub("", output), re.MULTILINE):
            if prefix := self._prefix(error[1]):
                cases.setdefault(prefix, Case(prefix[:-1], FAIL, message=error[0], covers=prefix))
        return list(cases.values())

    def _prefix(self, module: str) -> str:
        """Return the module's folder below the outermost build root, or "" if none is above it."""
        if module not in self._prefixes:
            folder, stamp = PurePosixPath(module), self._context.stamp
            roots = [
                parent
                for parent in folder.parents
                if any(stamp(str(parent / name)) is not None for name in _BUILD_ROOTS)
            ]
            self._prefixes[module] = f"{folder.relative_to(roots[-1])}/" if roots else ""
        return self._prefixes[module]


def _as_case(case: JUnitCase) -> Case:
    group = case.classname if case.classname not in ("", "test") else case.suite
    test = ".".join(filter(None, [group, case.name]))
    if not case.is_load_error:
        return Case(test, case.outcome, message=case.message)
    names_the_class = case.name in ("", "initializationError") or case.classname == case.name
    covers = f"{group}." if names_the_class else "" if case.classname else f"{case.name}."
    return Case(test, case.outcome, message=case.message, covers=covers)
