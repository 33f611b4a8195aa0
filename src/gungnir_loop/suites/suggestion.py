"""The test command that a folder plainly has. It is only ever shown, never run unasked."""

import contextlib
import json
import re
from pathlib import Path

from gungnir_loop.contract.tables import read_small_text

_NODE_TOOLS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
_PYTHON_TOOLS = {"uv.lock": "uv run ", "poetry.lock": "poetry run ", "pdm.lock": "pdm run "}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini")
_COMPILED = {
    "go.mod": "go test ./...",
    "Cargo.toml": "cargo test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
}


def suggest_test_command(root: Path) -> str | None:
    if re.search(r"^test\s*:(?!=)", _text_of(root / "Makefile"), re.MULTILINE):
        return "make test"
    return _for_node(root) or _for_python(root) or _first_present(root, _COMPILED)


def _for_node(root: Path) -> str | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        if (
            "no test specified"
            not in json.loads(_text_of(root / "package.json"))["scripts"]["test"]
        ):
            return f"{_first_present(root, _NODE_TOOLS) or 'npm'} test"
    return None


def _for_python(root: Path) -> str | None:
    settings = "".join(_text_of(root / name) for name in _PYTHON_SETTINGS)
    has_tests = any(next(root.glob(each), None) for each in ("test*/test_*.py", "test_*.py"))
    if not ("pytest" in settings or (root / "pytest.ini").is_file() or (settings and has_tests)):
        return None
    own_environment = ".venv/bin/" if (root / ".venv/bin/pytest").is_file() else ""
    return f"{_first_present(root, _PYTHON_TOOLS) or own_environment}pytest -q"


def _first_present(root: Path, by_file: dict[str, str]) -> str | None:
    return next((value for name, value in by_file.items() if (root / name).is_file()), None)


def _text_of(path: Path) -> str:
    with contextlib.suppress(ValueError, OSError):
        return read_small_text(path) if path.is_file() else ""
    return ""
