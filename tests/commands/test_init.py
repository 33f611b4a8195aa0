"""`gungnir init`, with the real pytest."""

import sys
import tomllib

import pytest
from support.proving import put
from support.trees import commit_all

SUITE = """import pytest

@pytest.mark.parametrize("sign", ["*", "+", 'é"'])
def test_sign(sign):
    assert sign == "+"
"""


def test_it_finds_the_command_and_excuses_exactly_what_fails(host):
    put(host.workspace, {"pytest.ini": "", "test_signs.py": SUITE})
    host.env |= {"PATH": f"{sys.prefix}/bin:{host.env['PATH']}"}
    host.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = host.gungnir("init")
    assert ran.stdout == "Wrote gungnir.toml with `pytest -q`; may_fail excuses 2 tests\n"
    (suite,) = tomllib.loads((host.workspace / "gungnir.toml").read_text("utf-8"))["check"]
    assert suite["may_fail"][0] == "test_signs.py::test_sign[[][*]]"
    commit_all(host.workspace)
    put(host.workspace, {"test_signs.py": f"{SUITE}# a comment"})
    assert host.gungnir("check", "--expect", "same").returncode == 0


@pytest.mark.tier("all")
def test_a_uv_lock_without_uv_gives_the_pytest_that_is_there(host):
    put(host.workspace, {"pytest.ini": "", "uv.lock": "", "test_signs.py": SUITE})
    (programs := host.root / "programs").mkdir()
    (programs / "pytest").symlink_to(f"{sys.prefix}/bin/pytest")
    host.env |= {"PATH": f"{programs}:/usr/bin:/bin", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert host.gungnir("init").stdout.startswith("Wrote gungnir.toml with `pytest -q`")


@pytest.mark.tier("quick")
@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"gungnir.toml": "# mine"}, ["--tests", "true"], "exists already"),
        ({}, [], "give it with --tests"),
        ({}, ["--tests", "no-such-runner"], "no-such-runner"),
        ({}, ["--tests", "API_TOKEN=abcdefgh12345678 true"], "spells out a secret"),
    ],
)
def test_it_writes_nothing_when_it_cannot_do_its_job(host, files, options, cause):
    put(host.workspace, files)
    ran = host.gungnir("init", *options)
    assert (ran.returncode, cause in ran.stderr) == (2, True), ran.stderr
    assert {path.name: path.read_text() for path in host.workspace.iterdir()} == files


def test_the_change_that_only_adds_the_file_is_unbroken(host):
    put(host.workspace, {"test_one.py": "def test_one():\n    assert 1\n"})
    commit_all(host.workspace)
    assert host.gungnir("init", "--tests", f"{sys.executable} -m pytest -q").returncode == 0
    checked = host.gungnir("check")
    assert (checked.returncode, "unbroken: " in checked.stderr) == (0, True), checked.stderr
