"""`gungnir check` and `gungnir_loop.check`, which need no model, no key and no host."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from support.processes import is_gone, started, wait_until
from support.proving import GUNGNIR, put
from support.sandbox import without_any_sandbox
from support.trees import commit_all

import gungnir_loop

pytestmark = pytest.mark.tier("quick")


def check(host, **options):
    return gungnir_loop.check(**options, cwd=host.workspace, env=host.env)


def test_it_exits_by_the_verdict_with_the_evidence_and_a_junit_file(host):
    failing = "echo 'AssertionError: 41 != 42'; false"
    ran = host.gungnir("check", "--check", "true", "--check", failing, "--json", "--junit", "j.xml")
    result = json.loads(ran.stdout)
    assert (ran.returncode, result["outcome"]) == (3, "unproven")
    assert [each["status"] for each in result["checks"]] == ["pass", "fail"]
    assert "    | AssertionError: 41 != 42" in ran.stderr
    assert (host.workspace / "j.xml").read_text().count("<testcase") == 3


def test_it_loads_nothing_of_the_driver_or_the_host(host):
    program = """if True:
        import sys
        from gungnir_loop.cli import main
        try:
            main(["check", "--check", "true"])
        except SystemExit as left:
            print(left.code, *sys.modules)
    """
    status, *loaded = host.run([sys.executable, "-P", "-c", program]).stdout.split()
    ours = ("driver", "host", "supervisor", "plans", "commands.run", "dsh")
    barred = (*(f"gungnir_loop.{name}" for name in ours), "deepseek")
    assert (status, "gungnir_loop.judge" in loaded) == ("0", True)
    assert [name for name in loaded if name.startswith(barred)] == []


def test_with_the_prove_layer_disabled_a_check_is_an_error(host):
    host.env["GUNGNIR_DISABLE"] = "prove"
    with pytest.raises(gungnir_loop.UsageError, match="take `prove` out of GUNGNIR_DISABLE"):
        check(host, checks=["true"])


def test_a_disk_that_takes_no_snapshot_exits_2(host):
    put(host.workspace, {"a": "1"})
    commit_all(host.workspace)
    put(host.workspace, {"a": os.urandom(50_000).hex()})
    limited = ["bash", "-c", 'ulimit -f 1; exec "$@"', "bash", *GUNGNIR]
    ran = host.run([*limited, "check", "--tests", "true"])
    assert (ran.returncode, "the snapshot store" in ran.stderr) == (2, True), ran.stderr


def test_git_settings_from_the_environment_reach_a_check(host):
    host.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
    result = check(host, checks=['test "$(git config a.b)" = c'])
    assert (result.outcome, [w for w in result.warnings if "GIT_" in w]) == ("proven", [])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "there is nothing to check"),
        ({"checks": "true"}, "checks takes a list"),
        ({"tests": 5}, "tests takes a command"),
        ({"checks": ["true"], "writable": [5]}, "writable takes a list of paths"),
        ({"checks": ["true"], "expect": "same"}, "--expect needs --tests"),
        ({"checks": ["true"], "may_fail": ["x"]}, "need --tests"),
        ({"checks": ["true"], "run": "1234"}, "its own lock and contract"),
        ({"checks": ["true"], "since": ""}, "--since is empty"),
        ({"run": "1234"}, "has no run '1234'"),
    ],
)
def test_bad_input_is_refused_with_its_cure(host, options, complaint):
    with pytest.raises(gungnir_loop.UsageError, match=complaint):
        check(host, **options)


def test_a_folder_that_cannot_be_made_is_bad_usage_and_no_verdict(user):
    put(user.home, {"file": ""})
    here = {"checks": ["true"], "cwd": user.workspace}
    with pytest.raises(gungnir_loop.UsageError, match=r"cannot make .*file/cache"):
        gungnir_loop.check(**here, writable=[user.home / "file/cache"], env=user.env)
    with pytest.raises(gungnir_loop.UsageError, match="is no folder; set DSH_HOME"):
        gungnir_loop.check(**here, env=user.env | {"DSH_HOME": str(user.home / "file")})
    assert gungnir_loop.check(**here, writable=[user.home / "cache"], env=user.env).exit_code == 0


def test_writable_paths_may_come_from_a_glob(user):
    (user.home / "cache").mkdir()
    here = {"checks": ["touch ~/cache/new"], "cwd": user.workspace, "env": user.env}
    assert gungnir_loop.check(**here, writable=user.home.glob("c*")).outcome == "proven"


def test_with_no_usable_sandbox_it_runs_nothing_unless_told_to(host):
    del host.env["DSH_PERMISSION_MODE"]
    ran = host.run([*without_any_sandbox(), *GUNGNIR, "check", "--check", "touch ran"])
    assert (ran.returncode, "--no-sandbox" in ran.stderr) == (2, True)
    assert not (host.workspace / "ran").exists()
    assert check(host, checks=["touch ran"], no_sandbox=True).outcome == "proven"


def test_on_a_terminal_a_running_check_has_a_timer_and_ctrl_c_ends_it(host):
    host.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    command = [*GUNGNIR, "check", "--check", "echo $$ > p; mv p pid; exec sleep 600 # [bold]"]
    with started(host, command, terminal) as checking:
        shown = b""
        while b"0:00:0" not in shown:
            shown += os.read(screen, 4096)
        wait_until((host.workspace / "pid").exists)
        checking.send_signal(signal.SIGINT)
        assert checking.wait() == 130
    os.close(screen)
    os.close(terminal)
    assert b"checking echo $$" in shown and b"[bold]" in shown
    assert wait_until(lambda: is_gone(int((host.workspace / "pid").read_text())))


def test_help_has_groups_and_ends_with_an_example():
    for command in ("run", "check"):
        shown = subprocess.run([*GUNGNIR, command, "--help"], capture_output=True, text=True).stdout
        assert "What must hold:" in shown
        assert shown.splitlines()[-1].strip().startswith(f"gungnir {command} ")


def test_withheld_variables_are_named_only_when_a_check_fails(host):
    host.env["MY_TOKEN"] = "made-up"
    needs_it = ['test -n "$MY_TOKEN"']
    assert check(host, checks=["true"]).warnings == ()
    assert "MY_TOKEN" in check(host, checks=needs_it).warnings[-1]
    assert check(host, checks=needs_it, pass_env=["MY_TOKEN"]).outcome == "proven"
    with pytest.raises(gungnir_loop.UsageError, match="name alone") as refused:
        check(host, checks=needs_it, pass_env=["MY_TOKEN=made-up"])
    assert "made-up" not in str(refused.value)


def test_work_that_is_committed_already_is_offered_the_since_that_fits(host):
    commit_all(host.workspace)
    put(host.workspace, {"fixed.py": "n = 1\n"})
    assert "--since" not in check(host, tests="true").reason
    commit_all(host.workspace)
    assert check(host, tests="cat fixed.py").reason.endswith("give --since HEAD~1")
    assert check(host, tests="cat fixed.py", since="HEAD~1").outcome == "proven"
