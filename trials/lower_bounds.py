"""The tests that lean on each library, run with the oldest release that `pyproject.toml` allows."""

import subprocess
import tempfile
from pathlib import Path

import click

_ROOT = Path(__file__).parents[1]
_TESTS = {
    "anyio": ("judge/test_session.py", "supervisor/test_secrets.py"),
    "attrs, cattrs": ("ledger/test_stored_formats.py", "contract/test_file.py"),
    "click, rich, platformdirs": ("cli/test_terminal.py", "cli/test_status.py", "test_home.py"),
    "genai-prices": ("test_prices.py",),
    "importlib-metadata, pluggy": ("api/test_hooks.py",),
    "jinja2": ("report/test_page.py",),
    "jsonschema, referencing": ("judge/kinds/test_file_check.py",),
    "junitparser": ("suites/test_junit_reading.py", "report/test_junit.py"),
    "pathspec": ("suites/test_conventions.py",),
    "pygit2, zstandard": ("workspace/test_merge.py", "workspace/test_landing.py"),
    "pygit2's patches": ("commands/test_undo.py",),
    "ruamel.yaml": ("diff/test_scenario_files.py", "host/test_profiles.py"),
    "tree-sitter": ("syntax",),
}


def try_lower_bounds() -> bool:
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
        python, oldest = f"{folder}/venv/bin/python", Path(folder, "oldest.txt")
        _uv("venv", f"{folder}/venv")
        _uv("pip", "install", "-p", python, "--resolution=lowest-direct", "-r", "pyproject.toml")
        oldest.write_text(_uv("pip", "freeze", "-p", python))
        _uv("pip", "install", "-p", python, "-c", str(oldest), "-e", ".[test]")
        tests = [f"tests/{name}" for names in _TESTS.values() for name in names]
        # One old library may use what another has since deprecated.
        pytest = [python, "-m", "pytest", "-q", "--tb=short", "-Wignore::DeprecationWarning"]
        ran = subprocess.run([*pytest, *tests], cwd=_ROOT)
    click.echo(f"{'FAIL' if ran.returncode else 'pass'}  lower-bounds")
    return ran.returncode == 0


def _uv(*arguments: str) -> str:
    return subprocess.check_output(["uv", "--quiet", *arguments], cwd=_ROOT, text=True)
