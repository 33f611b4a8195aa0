"""The test command that a folder plainly has. It is only ever shown, never run unasked."""

import contextlib
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from gungnir_loop.contract.tables import read_small_text

_NODE_COMMANDS = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "bun.lock": "bun run test",
}
_PYTHON_COMMANDS = {f"{tool}.lock": f"{tool} run pytest -q" for tool in ("uv", "poetry", "pdm")}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini")
_OTHERS = {
    "bun.lock": "bun test",
    "deno.json": "deno test",
    "deno.jsonc": "deno test",
    "go.mod": "go test ./...",
    "Cargo.toml": "cargo test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
}


def suggest_test_command(root: Path, path: str | None = None) -> str | None:
    """Return the folder's usual test command, in terms of the programs on `path`, or our PATH."""
    if re.search(r"^test\s*:(?!=)", _text_of(root / "Makefile"), re.MULTILINE):
        return "make test"
    return _for_node(root, path) or _for_python(root, path) or _first_present(root, _OTHERS)


def _for_node(root: Path, path: str | None) -> str | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        script = json.loads(_text_of(root / "package.json"))["scripts"]["test"]
        if "no test specified" not in script:
            return _first_installed([_first_present(root, _NODE_COMMANDS), "npm test"], path)
    return None


def _for_python(root: Path, path: str | None) -> str | None:
    """Return a test command for a Python project, or None if there is none to suggest."""
    settings = "".join(_text_of(root / name) for name in _PYTHON_SETTINGS)
    has_tests = any(next(root.glob(each), None) for each in ("test*/test_*.py", "test_*.py"))
    if not ("pytest" in settings or (root / "pytest.ini").is_file() or (settings and has_tests)):
        return None
    own = ".venv/bin/pytest -q" if (root / ".venv/bin/pytest").is_file() else "pytest -q"
    return _first_installed([_first_present(root, _PYTHON_COMMANDS), own], path)


def _first_installed(choices: Sequence[str | None], path: str | None) -> str:
    """Return the first command whose program is there, or else the one to install it for."""
    commands = [command for command in choices if command]
    for command in commands:
        program = command.split()[0]
        if "/" in program or shutil.which(program, path=path):
            return command
    return commands[0]


def _first_present(root: Path, by_file: dict[str, str]) -> str | None:
    return next((value for name, value in by_file.items() if (root / name).is_file()), None)


def _text_of(path: Path) -> str:
    with contextlib.suppress(ValueError, OSError):
        return read_small_text(path) if path.is_file() else ""
    return ""
