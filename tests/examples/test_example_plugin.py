"""The example plugin, installed by pip into an environment of its own."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.python_plugin import python_with

from gungnir_loop import hookspecs
from gungnir_loop.testing import bash, say

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "plugin"
MANUAL = (ROOT / "docs" / "plugins.md").read_text("utf-8")
COUNT = 'ratchet = "grep -c TODO notes.txt"'


def succeed(*command, **options):
    ran = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    python = python_with(tmp_path_factory.mktemp("example") / "environment")
    offline = ("--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check")
    succeed(python, "-m", "pip", "--isolated", "install", *offline, EXAMPLE)
    return python


def run_contract(host, python, check):
    (host.workspace / "notes.txt").write_text("TODO\n" * 3)
    contract = host.root / "contract.toml"
    contract.write_text(f"[[check]]\n{check}\n")
    arguments = ["run", "Clear the TODOs", "--contract", str(contract), "--json"]
    return host.run([python, "-P", "-m", "gungnir_loop", *arguments])


def test_its_check_refuses_twice_and_its_strategy_then_changes_the_model(host, model, python):
    host.env["DSH_STRONGER_MODEL"] = "the-strong-one"
    for todos_left in (5, 4, 3):
        model.script(bash(f"yes TODO | head -n {todos_left} > notes.txt"), say("Done."))

    ran = run_contract(host, python, COUNT)

    assert ran.returncode == 0, ran.stderr
    (check,) = json.loads(ran.stdout)["checks"]
    assert (check["kind"], check["status"]) == ("ratchet", "pass")
    assert "the count from `grep -c TODO notes.txt` does not rise" in model.requests[0].text
    assert "the count is 5; it was 3" in model.requests[2].news
    assert "the count is 4; it was 3" in model.requests[4].news
    asked = [request.body["model"] for request in model.requests]
    assert asked == ["deepseek-flash"] * 4 + ["the-strong-one"] * 2


def test_a_table_that_its_check_kind_refuses_is_bad_input_that_names_the_key(host, model, python):
    ran = run_contract(host, python, f"{COUNT}\ndrop = -1")

    assert ran.returncode == 2
    assert "check[1].drop: must be 0 or more" in ran.stderr
    assert not model.requests


def test_where_it_is_not_installed_its_check_kind_is_refused(host, python):
    ran = run_contract(host, sys.executable, COUNT)

    assert ran.returncode == 2
    assert "check[1].ratchet: unknown key" in ran.stderr


@pytest.mark.tier("default")
def test_its_own_tests_pass(python, tmp_path):
    tidy = ("-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}")

    assert "2 passed" in succeed(python, "-B", "-P", "-m", "pytest", *tidy, cwd=EXAMPLE)


def test_the_code_in_the_tutorial_is_the_code_of_the_example():
    files = [EXAMPLE / "pyproject.toml", *EXAMPLE.glob("*.py"), *EXAMPLE.glob("tests/*.py")]
    source = "\n".join(file.read_text("utf-8") for file in files)
    tutorial = MANUAL.partition("\n## Hooks")[0]
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", tutorial, re.DOTALL)

    assert blocks
    assert [block for block in blocks if block not in source] == []


def test_the_reference_lists_every_hook_and_event_and_no_other():
    source = "\n".join(file.read_text("utf-8") for file in (ROOT / "src").rglob("*.py"))
    events = set(re.findall(r'"(gungnir-loop/[a-z-]+)"', source))
    hooks = {name for name in vars(hookspecs) if name.startswith("gungnir_")}

    assert set(re.findall(r"^\| `(gungnir[_-][\w/-]+)", MANUAL, re.MULTILINE)) == hooks | events
