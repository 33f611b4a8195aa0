"""Whatever stops or ends the command, nothing that it started works on unseen."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support.processes import is_gone, is_stopped, started, wait_until
from support.proving import GUNGNIR, put, run_json
from support.sessions import endings, whole_logs

from gungnir_loop.sandbox import keeper
from gungnir_loop.testing import Reply, bash, say

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

UNTIL_GO = "until test -f go; do sleep 0.05; done"


def daemon(name, command):
    """A line of shell that leaves `command` running, with its id in the file `name`."""
    noted = f"echo $$ > {name}.tmp; mv {name}.tmp {name}; exec {command}"
    return f"(setsid sh -c '{noted}' >/dev/null 2>&1 &); until test -f {name}; do sleep 0.02; done"


def pid_in(file):
    wait_until(file.exists)
    return int(file.read_text())


@contextlib.contextmanager
def bystander():
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_ctrl_z_stops_everything_and_at_the_end_only_an_allowed_server_is_left(host, model):
    put(host.root, {"contract.toml": 'allow_running = ["sleep 599"]'})
    servers = f"{daemon('server', 'env -i sleep 600')}; {daemon('allowed', 'sleep 599')}"
    model.script(bash(f"{servers}; {UNTIL_GO}"), say("Done."))
    command = [*GUNGNIR, "run", "serve", "--contract", str(host.root / "contract.toml")]
    with bystander() as other, started(host, command, process_group=0) as run:
        allowed, server = (pid_in(host.workspace / name) for name in ("allowed", "server"))
        for _ in range(2):
            run.send_signal(signal.SIGTSTP)
            wait_until(lambda: is_stopped(run.pid))
            wait_until(lambda: all(keeper.descendants(run.pid).values()))
            assert {allowed, server} < keeper.descendants(run.pid).keys()
            assert not is_stopped(other.pid)
            run.send_signal(signal.SIGCONT)
            wait_until(lambda: not any(keeper.descendants(run.pid).values()))
        put(host.workspace, {"go": ""})
        out, err = run.communicate()
        states = (is_gone(server), is_gone(allowed), is_gone(other.pid))
        os.kill(allowed, signal.SIGKILL)
    assert (run.returncode, out, states) == (0, "Done.\n", (True, False, False))
    assert "had left running: sleep 600\n" in err


def test_a_closed_terminal_cancels_with_the_log_closed(host, model):
    model.script(bash(daemon("server", "sleep 600")), Reply(fault="hang"))
    terminal, its_end = os.openpty()
    # Under `nohup` the tests would hand down an ignored SIGHUP.
    heed_hangups = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with started(host, [*GUNGNIR, "run", "serve"], its_end, preexec_fn=heed_hangups) as run:
        os.close(its_end)
        model.wait_for_requests(2)
        os.close(terminal)
        run.send_signal(signal.SIGHUP)
        assert run.wait() == 129
    (log,) = whole_logs(host).values()
    assert (endings(log), is_gone(pid_in(host.workspace / "server"))) == (["aborted"], True)


@pytest.mark.tier("all")
def test_a_frozen_host_is_ended_after_the_time_limit_and_the_run_can_go_on(host, model):
    model.script(bash(f"{daemon('server', 'sleep 600')}; {UNTIL_GO}"), say("Done."))
    with started(host, [*GUNGNIR, "run", "serve", "--json", "--max-time", "12s"]) as run:
        pid_in(host.workspace / "server")
        _, dsh, *others = keeper.descendants(run.pid)
        os.kill(dsh, signal.SIGSTOP)
        result = json.loads(run.communicate()[0])
    assert (run.returncode, result["reason"]) == (1, "the host stopped responding, and was ended")
    assert all(map(is_gone, [dsh, *others]))
    assert run_json(host, "--resume", result["session"], "--max-time", "5m")["exit"] == 0


def test_under_nohup_a_closed_terminal_changes_nothing():
    script = """if True:
        import signal
        from gungnir_loop.cli.signals import cancelling_on_signals
        with cancelling_on_signals(lambda: None) as received:
            signal.raise_signal(signal.SIGHUP)
        print(received)
    """
    ran = subprocess.run(["nohup", sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "[]\n"


def test_a_caller_that_is_killed_while_stopped_leaves_nothing_however_stubborn(tmp_path):
    stubborn = daemon("server", 'sh -c "trap \\"\\" TERM; while :; do sleep 1; done"')
    its_host = ["sh", "-c", f"{stubborn}; {UNTIL_GO}"]
    caller = ["sh", "-c", '"$0" -I -S "$1" $$ 0 "$2" "$3" "$4"; exit', sys.executable]
    with subprocess.Popen([*caller, keeper.__file__, *its_host], cwd=tmp_path) as run:
        pid_in(tmp_path / "server")
        kept = keeper.descendants(run.pid)
        for pid in kept:
            keeper.send(pid, signal.SIGSTOP)
        put(tmp_path, {"go": ""})
        run.kill()
    assert wait_until(lambda: all(map(is_gone, kept)))


def test_the_limits_clock_stands_still_during_a_stop():
    script = """if True:
        import os, signal, time
        from gungnir_loop.supervisor.clock import clock
        clock.notice_stops()
        start, by_the_wall = clock.now(), time.monotonic()
        signal.raise_signal(signal.SIGSTOP)
        counted = clock.now() - start
        print(time.monotonic() - by_the_wall - counted, clock.continued >= start - 1e-6)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as timed:
        wait_until(lambda: is_stopped(timed.pid))
        time.sleep(0.3)
        timed.send_signal(signal.SIGCONT)
        left_out, noticed = timed.communicate()[0].split()
    assert (float(left_out) > 0.25, noticed) == (True, b"True")
