"""pytest, through a plugin that loads from outside the project."""

import configparser
import tomllib
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, ClassVar

from gungnir_loop.gate.kinds.tests.runners.shared.python import attach_to_python, embedded_in_python
from gungnir_loop.runners import Embedded, Runner, Setup

_FOLLOWS_THE_CODE = ("pythonpath", "minversion", "markers")


class Pytest(Runner):
    name = "pytest"
    test_files: ClassVar = ("test_*.py", "*_test.py")
    support_files: ClassVar = (
        *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
        *("tox.toml", "noxfile.py", ".coveragerc", "sitecustomize.py", "usercustomize.py"),
        *("*.ambr", "/pytest.py"),
    )

    def attach(self, setup: Setup) -> None:
        attach_to_python(setup)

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
