"""Any runner that writes JUnit XML, such as Maven and Gradle."""

import re
from typing import ClassVar

from gungnir_loop.checks import Settings
from gungnir_loop.gate.kinds.junit import JUnitCase
from gungnir_loop.runners import Case, Runner

_USUAL_PLACES = {
    r"\bmvnw?\b": "**/target/*-reports/TEST-*.xml",
    r"\bgradlew?\b": "**/build/test-results/**/*.xml",
}


class JUnit(Runner):
    name = "junit"
    test_files: ClassVar = tuple(
        f"**/src/*[tT]est/**/*.{end}" for end in ("java", "kt", "scala", "groovy")
    )
    support_files: ClassVar = ("**/src/testFixtures/", "**/src/*Test/")


def report_pattern(settings: Settings) -> str | None:
    usual = (place for tool, place in _USUAL_PLACES.items() if re.search(tool, settings["tests"]))
    return settings.get("report") or next(usual, None)


def as_case(case: JUnitCase) -> Case:
    group = case.classname if case.classname not in ("", "test") else case.suite
    test = ".".join(filter(None, [group, case.name]))
    if not case.is_load_error:
        return Case(test, case.outcome, message=case.message)
    names_the_class = case.name in ("", "initializationError") or case.classname == case.name
    covers = f"{group}." if names_the_class else "" if case.classname else f"{case.name}."
    return Case(test, case.outcome, message=case.message, covers=covers)
