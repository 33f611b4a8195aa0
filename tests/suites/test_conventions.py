import pytest

from gungnir_loop.suites.conventions import Conventions
from gungnir_loop.suites.frameworks.built_in import BUILT_IN
from gungnir_loop.suites.suite_run import SuiteRun

REPORTED = ["app/tests/test_a.py", "checks/check_b.py", "README.md", "web/c.test.ts"]
TEST_FILES = [
    *REPORTED,
    *["app/tests/helpers.py", "app/tests/data/in.csv", "app/deep/conftest.py", "pytest.ini"],
    *["checks/test_helpers.py", "web/fixtures/page.html", "web/__snapshots__/c.test.ts.snap"],
    *["jest.config.mjs", "pkg/a_test.go", "pkg/testdata/in.txt", "crates/x/tests/common/mod.rs"],
    *["core/src/test/resources/a.json", "packages/y/test/plain.js", "scripts/verify.py"],
]
CODE = [
    *["app/documented.py", "app/test/client.py", "app/test_runner.py", "app/fixtures/users.json"],
    *["app/testing/tools.py", "spec/openapi.yaml", "web/c.ts", "web/lib/ab-test.ts", "inspect.py"],
    *["pyproject.toml", "packages/y/package.json", "Cargo.toml", "crates/x/src/tests/mod.rs"],
]


@pytest.mark.parametrize("path", TEST_FILES + CODE)
def test_what_counts_as_a_test_file(path):
    files = {file: file for file in [*REPORTED, "app/documented.py"]}
    run = SuiteRun(files=files, embedded={"app/documented.py": ""})
    settings = {"tests": "python inspect.py && python ./scripts/verify.py"}
    conventions = Conventions(settings, BUILT_IN, run, run, TEST_FILES + CODE)
    assert conventions.is_test_file(path) == (path in TEST_FILES)


@pytest.mark.parametrize(
    ("command", "path", "is_test"),
    [
        ("python -m py_compile {} && pytest", "app/spell_check.py", False),
        ("python -m compileall -q {} && pytest", "app/spell_check.py", False),
        ("uv run ruff check {} && pytest", "app/check.py", False),
        ("mypy --strict {}; pytest", "app/ab_test_flags.py", False),
        ("pytest --cov={}", "app/verify_token.py", False),
        ("cc {} test.c && ./a.out", "spell_check.c", False),
        ("cc calc.c {} && ./a.out", "check.c", True),
        ("ruff check && A=1 uv run python -u {}", "scripts/smoke_check.py", True),
        ("timeout 60 ./{}", "verify-all.sh", True),
        ("bash -c 'make && ./{}'", "verify-all.sh", True),
    ],
)
def test_a_file_in_the_command_is_a_test_only_if_the_command_tests_with_it(command, path, is_test):
    settings = {"tests": command.format(path)}
    conventions = Conventions(settings, BUILT_IN, SuiteRun(), SuiteRun(), [path])
    assert conventions.is_test_file(path) == is_test
