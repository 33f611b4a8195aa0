"""pytest, through a plugin that loads from outside the project."""

import configparser
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, ClassVar

from gungnir_loop.runners import Case, Embedded, Runner, SuiteSetup
from gungnir_loop.suites.frameworks.shared.python import (
    attach_to_python,
    embedded_in_python,
    graft_in_python,
)
from gungnir_loop.suites.junit_reports import JUnitCase, parse_report

_FOLLOWS_THE_CODE = ("pythonpath", "minversion", "markers")


class Pytest(Runner):
    name = "pytest"
    reports_its_end = True
    test_files: ClassVar = ("test_*.py", "*_test.py")
    support_files: ClassVar = (
        *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
        *("tox.toml", "noxfile.py", ".coveragerc", "sitecustomize.py", "usercustomize.py"),
        *("*.ambr", "/pytest.py"),
    )

    def attach(self, setup: SuiteSetup) -> None:
        attach_to_python(setup)
        # A Makefile that sets PYTHONPATH and names the program by its path shuts the plugin out.
        fallback = shlex.join(
            [
                f"--junitxml={setup.folder / 'reports' / 'pytest.xml'}",
                *("-o", "junit_family=xunit1", "-o", f"cache_dir={setup.folder / 'pytest-cache'}"),
                "--continue-on-collection-errors",
            ]
        )
        setup.export("GUNGNIR_PYTEST_FALLBACK", fallback)
        setup.prepend("PYTEST_ADDOPTS", fallback)

    def read(self, report: str) -> Iterable[Case]:
        if report.startswith("<"):
            cases = list(map(_from_junit, parse_report(report.encode())))
            return [*cases, Case("", "ended", total=None if cases else 0)]
        return super().read(report)

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name in ("pyproject.toml", "setup.cfg")

    def settings_in(self, path: str, text: str) -> object:
        try:
            sections = _toml_sections(text) if path.endswith(".toml") else _ini_sections(text)
        except (ValueError, AttributeError, configparser.Error):
            return None
        return {
            (name, key): value
            for name, section in sections.items()
            for key, value in section.items()
            if key not in _FOLLOWS_THE_CODE
        }

    def may_embed(self, path: str) -> bool:
        return path.endswith(".py")

    def embedded_in(self, path: str, text: str) -> Embedded:
        return embedded_in_python(path, text)

    def graft(self, path: str, old: str, new: str) -> str | None:
        return graft_in_python(path, old, new)


def _from_junit(case: JUnitCase) -> Case:
    module = case.file.removesuffix(".py").replace("/", ".")
    if case.is_load_error:
        return Case(case.file, case.outcome, case.file, case.message, covers=f"{case.file}::")
    if not f"{case.classname}.".startswith(f"{module}."):  # inherited from another file
        return Case(f"{case.classname}::{case.name}", case.outcome, message=case.message)
    classes = filter(None, case.classname.removeprefix(module).split("."))
    test = "::".join([case.file, *classes, case.name])
    embedded = f"{case.file}::{case.name.rpartition('.')[2]}" * ("test" not in case.file)
    return Case(test, case.outcome, case.file, case.message, embedded=embedded)


def _toml_sections(text: str) -> Mapping[str, Mapping[str, Any]]:
    tools = tomllib.loads(text).get("tool", {})
    own = dict(tools.get("pytest", {}))
    return {
        "pytest": {**own.pop("ini_options", {}), **own},
        "tox": tools.get("tox", {}),
        "coverage": tools.get("coverage", {}).get("report", {}),
    }


def _ini_sections(text: str) -> Mapping[str, Mapping[str, Any]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: parser[name] for name in ("tool:pytest", "coverage:report") if name in parser}
