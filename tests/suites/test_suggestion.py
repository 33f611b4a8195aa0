import pytest
from support.proving import put

from gungnir_loop.suites.suggestion import suggest_test_command

NPM = {"package.json": '\ufeff{"scripts": {"test": "jest"}}\r\n'}
PYTEST = {"pyproject.toml": "[tool.pytest.ini_options]\n"}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (NPM, "npm test"),
        (NPM | {"pnpm-lock.yaml": ""}, "pnpm test"),
        (NPM | {"Makefile": "all:\ntest: all\n\tjest\n"}, "make test"),
        (PYTEST, "pytest -q"),
        (PYTEST | {"uv.lock": ""}, "uv run pytest -q"),
        (PYTEST | {".venv/bin/pytest": ""}, ".venv/bin/pytest -q"),
        ({"setup.py": "setup()", "tests/test_a.py": ""}, "pytest -q"),
        ({"go.mod": "", "Makefile": "test := 1\n"}, "go test ./..."),
        ({"Cargo.toml": "", "package.json": "[]"}, "cargo test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None),
        ({"pyproject.toml": "[project]\n"}, None),
    ],
)
def test_the_suggested_command(tmp_path, files, command):
    put(tmp_path, files)
    assert suggest_test_command(tmp_path) == command
