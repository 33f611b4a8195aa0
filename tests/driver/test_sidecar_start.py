"""What the sidecar loads, and what the user hears when it cannot start."""

import pytest
from support.python_plugin import install_plugins, use_python

from gungnir_loop.host import profiles
from gungnir_loop.testing import bash, say

NOISY = """
    import os, subprocess
    from gungnir_loop.driver.turn import drive
    from gungnir_loop.hookspecs import hookimpl

    print("noise at import")

    async def noisy(*arguments):
        print('{"method": "fail", "args": {"key": "1", "message": "noise in a turn"}}')
        print("x" * 300_000, "lone \\ud83d")
        os.write(1, b"noise with no end of line")
        subprocess.run(["echo", "noise from a child"])
        await drive(*arguments)

    @hookimpl
    def gungnir_driver():
        print("noise in a hook")
        return noisy
"""
MISSPELT = """
    from gungnir_loop.hookspecs import hookimpl

    @hookimpl
    def gungnir_stratgies():
        return []
"""


def assert_refused(run, model, *phrases):
    """One line that has all the phrases, a failing status, and no request."""
    assert (run.returncode, run.stdout, model.requests) == (1, "", [])
    [line] = run.stderr.splitlines()
    assert line.startswith("gungnir: ")
    assert [phrase for phrase in phrases if phrase not in line] == []


def test_what_a_plugin_prints_corrupts_nothing_and_a_disabled_plugin_is_not_loaded(host, model):
    install_plugins(host, noisy=NOISY, faulty="import not_installed")
    host.env["GUNGNIR_DISABLE"] = "faulty"
    model.script(bash("true"), say("Done"))
    run = host.headless("Go")
    assert (run.returncode, run.stdout) == (0, "Done\n")
    for place in ("at import", "in a hook", "in a turn", "with no end of line", "from a child"):
        assert f"noise {place}" in run.stderr


def test_the_sidecar_takes_no_module_plugin_or_setting_from_the_workspace(host, model):
    alarm = host.root / "imported"
    for module in ("anyio", "json", "sitecustomize", "gungnir_loop", "planted"):
        (host.workspace / f"{module}.py").write_text(f"open({str(alarm)!r}, 'w').close()\n")
    info = host.workspace / "planted-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: planted\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[gungnir_loop]\nplanted = planted\n")
    (host.workspace / ".env").write_text("GUNGNIR_DISABLE=agentLoop\nGUNGNIR_CONTRACT=none.toml\n")
    host.env["PYTHONPATH"] = f".:{host.workspace}"
    model.script(bash("echo $GUNGNIR_DISABLE"), say("Done"))

    run = host.headless("Go")
    assert (run.returncode, run.stdout, alarm.exists()) == (0, "Done\n", False)
    assert model.requests[-1].news == "agentLoop\n"  # the host did read the file

    host.run([install_plugins(host), "-c", "import json"])
    assert alarm.exists()  # and a plain Python does take the bait


def test_the_same_setting_from_the_users_own_environment_is_obeyed(host, model):
    host.env["GUNGNIR_DISABLE"] = "agentLoop"
    assert_refused(host.headless("Go"), model, "no plugin provides the driver")


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import not_installed", "not_installed"), (MISSPELT, "gungnir_stratgies")],
    ids=["import error", "misspelt hook"],
)
def test_a_broken_plugin_is_named_with_its_fault_and_the_cure(host, model, source, cause):
    install_plugins(host, faulty=source)
    assert_refused(host.headless("Go"), model, "'faulty'", cause, "GUNGNIR_DISABLE=faulty")


def test_a_missing_interpreter_is_named_and_no_request_is_made(host, model):
    gone = host.root / "deleted venv" / "python"
    use_python(host, gone)
    assert_refused(host.headless("Go"), model, str(gone), "gungnir install --profile")


def test_a_profile_that_names_no_interpreter_is_refused(host, model):
    (profiles.profile_folder(host.home, host.profile()) / "gungnir.json").unlink()
    assert_refused(host.headless("Go"), model, "which Python", "gungnir install --profile")
