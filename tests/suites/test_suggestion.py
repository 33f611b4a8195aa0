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
    assert suggest_test_command(tmp_path, path="") == command


@pytest.mark.parametrize(
    ("files", "programs", "command"),
    [
        (PYTEST | {"uv.lock": ""}, ["pytest"], "pytest -q"),
        (PYTEST | {"uv.lock": ""}, ["pytest", "uv"], "uv run pytest -q"),
        (PYTEST | {"poetry.lock": "", ".venv/bin/pytest": ""}, [], ".venv/bin/pytest -q"),
        (NPM | {"yarn.lock": ""}, ["npm"], "npm test"),
    ],
)
def test_a_lock_files_tool_is_suggested_only_if_it_is_installed(tmp_path, files, programs, command):
    put(tmp_path, files | {f"bin/{program}": "" for program in programs})
    for program in tmp_path.glob("bin/*"):
        program.chmod(0o755)
    assert suggest_test_command(tmp_path, str(tmp_path / "bin")) == command
