"""Confinement with no namespace: by Landlock, and all of the macOS path that Linux can run."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import is_gone, wait_until
from support.proving import put
from support.sandbox import use_landlock

from gungnir_loop.sandbox import backends, keeper, path_sandbox
from gungnir_loop.workspace import own_output

pytestmark = pytest.mark.tier("quick")
KEEPER_AS_ON_MACOS = """
import os, sys
from gungnir_loop.sandbox import keeper
keeper._IS_LINUX = False
sys.exit(keeper._keep_host([str(os.getppid()), *sys.argv[1:]]))
"""


@pytest.fixture
def confined(user, monkeypatch):
    use_landlock(monkeypatch)
    return user.confined


def test_a_command_writes_only_its_folder_and_reads_no_credential(user, confined):
    put(user.home, {".ssh/key": "made up", ".config/gh/hosts.yml": "", ".config/plain": "open"})
    allowed = (
        "cat ~/.config/plain; mkdir d; touch a; mv a d; ln -s d l; rm -r d l",
        'touch "$(mktemp)" && mkdir "$UV_CACHE_DIR" && echo > /dev/null && ls / ~',
        f"{sys.executable} -Sc 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'",
    )
    denied = (
        *("cat ~/.ssh/key", "cat ~/.config/gh/hosts.yml", "ln ~/.ssh/key mine", "touch ~/new"),
        *("rm ~/.config/plain", "echo >> ~/.config/plain", "mv ~/.config/plain ."),
        f"cat /proc/{os.getpid()}/environ",
        f"{sys.executable} -Sc 'import os; os.truncate(\"{user.home}/.config/plain\", 0)'",
    )
    script = "".join(f"({each}) > log 2>&1 || echo {n};" for n, each in enumerate(allowed + denied))
    failed = list(map(int, confined(script).output.split()))
    assert failed == list(range(len(allowed), len(allowed + denied)))
    assert (user.home / ".config/plain").read_text() == "open"


def test_a_denial_is_told_from_a_file_s_own_permissions(confined):
    assert confined("touch ~/new").denied
    assert not confined('touch script; "$PWD/script"').denied


def test_a_writable_folder_keeps_the_credentials_in_it_closed(user, confined):
    put(user.home, {".config/gh/hosts.yml": "made up", ".config/tool/a": ""})
    ran = confined("cd ~/.config; touch tool/b && ! cat gh/hosts.yml", [str(user.home / ".config")])
    assert ran.exit_code == 0, ran.output


def test_an_agent_s_socket_is_closed(user, confined):
    if (os.uname().release.split(".")[0]) < "7":
        pytest.skip("an older Landlock does not rule sockets")
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    user.env["SSH_AUTH_SOCK"] = str(user.home / "agent")
    for name, status in ("agent", 1), ("server", 0):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(user.home / name))
            server.listen()
            assert confined(f"{sys.executable} -Sc '{connect}' ~/{name}").exit_code == status


def test_nothing_outlasts_a_command(confined):
    command = 'touch "$TMPDIR/left"; setsid sleep 600 & echo $! "$TMPDIR"'
    ended, late = confined(command), confined(f"{command}; wait", timeout=2)
    assert confined('test -z "$(ls "$TMPDIR")"').exit_code == 0
    for pid, temporary in (ended.output.split(), late.output.split()):
        assert is_gone(int(pid)) and not Path(temporary).exists()


def test_seatbelt_gets_the_same_rules_outermost_first_and_each_path_as_text(visible_path):
    home, odd = visible_path / "home", visible_path / 'home/a") (allow default'
    closing = ["--tmpfs", str(home), "--bind", str(odd), str(odd), "--remount-ro", str(home)]
    policy = path_sandbox.Policy([*backends.READ_ONLY, *closing, "--", "true"])
    program, _, profile, *definitions, end = path_sandbox.seatbelt_command(policy.access)
    names = {path: name for name, path in (each.split("=", 1) for each in definitions[1::2])}

    def decision(operation, path):
        rules = [
            line.split()[0]
            for line in profile.splitlines()
            for folder, name in names.items()
            if f" {operation} " in line and f'"{name}"' in line and path.is_relative_to(folder)
        ]
        return rules[-1] == "(allow"

    assert (program, end, policy.command) == ("/usr/bin/sandbox-exec", "--", ["true"])
    assert str(visible_path) not in profile and profile.count("(") == profile.count(")")
    paths = (visible_path / "a", home / "key", odd / "a")
    assert [decision("file-read-data", each) for each in paths] == [True, False, True]
    assert [decision("file-write*", each) for each in paths] == [False, False, True]


def test_with_no_help_from_linux_the_keeper_ends_strays_and_spares_those_named(tmp_path):
    pytest.importorskip("psutil")
    handled = "grep SigCgt /proc/$PPID/status"
    script = f"{handled}; for n in 601 602; do setsid sleep $n >&- 2>&- & echo $!; done; exit 1"
    script = script.replace("; exit", "; until grep -q ^sleep /proc/$!/cmdline; do :; done; exit")
    command = [sys.executable, "-c", KEEPER_AS_ON_MACOS, "1", "sleep 602", "sh", "-c", script]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    _, mask, stray, spared = ran.stdout.split()
    try:
        assert (ran.returncode, is_gone(int(stray)), is_gone(int(spared))) == (1, True, False)
        assert int(mask, 16) >> (signal.SIGCHLD - 1) & 1  # or macOS would drop it
    finally:
        keeper.send(int(spared), signal.SIGKILL)


def test_with_no_help_from_linux_the_keeper_notices_that_its_caller_is_gone(tmp_path):
    pytest.importorskip("psutil")
    impatient = KEEPER_AS_ON_MACOS.replace("False", "False; keeper.SHUTDOWN_SECONDS = 0")
    caller = ["sh", "-c", '"$@"; exit', "-", sys.executable, "-c", impatient, "0"]
    kept = ["sh", "-c", "echo $$; exec sleep 600"]
    with subprocess.Popen([*caller, *kept], stdout=subprocess.PIPE, cwd=tmp_path) as run:
        pid = int(run.stdout.readline())
        run.kill()
    assert wait_until(lambda: is_gone(pid))


def test_without_proc_a_job_s_own_output_is_still_found(tmp_path):
    pytest.importorskip("psutil")
    put(tmp_path, {"read": ""})
    job = "exec tee teed > redirected"
    with (
        (tmp_path / "read").open(),
        subprocess.Popen(["sh", "-c", job], stdin=subprocess.PIPE, cwd=tmp_path),
    ):
        wait_until(lambda: own_output.own_output(tmp_path) == {"teed", "redirected"})
        found = {path.name for path in own_output._written_by_psutil() if path.parent == tmp_path}
    assert found == {"teed", "redirected"}
