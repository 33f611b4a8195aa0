"""One contract for every way in which a check's command comes to run."""

import contextlib
import fcntl
import json
from pathlib import Path

import pytest
from support.processes import wait_until
from support.proving import put
from support.python_plugin import python_with, use_python
from support.quick_boot import LeanHost
from support.sandbox import has_bubblewrap

from gungnir_loop.checks import CommandResult
from gungnir_loop.sandbox.process import KEPT_BYTES
from gungnir_loop.testing import say

PLUGIN = Path(__file__).with_name("commands_plugin.py")
COMMANDS = {
    "streams": "pwd; echo é >&2; printf 'a\\377b\\n'; cat; exit 7",
    "variables": "echo $CI $NO_COLOR $TERM $PLAIN ${MY_TOKEN-hidden} ${DSH_MINE-hidden} $TMPDIR",
    "workspace": "touch made",
    "workspace again": "ls made",
    "scratch": "touch 'SCRATCH/report'",
    "tmp": "test ! -e /tmp/left && touch /tmp/left",
    "tmp again": "test ! -e /tmp/left",
    "cache": 'mkdir -p "$UV_CACHE_DIR" && echo kept > "$UV_CACHE_DIR/entry"',
    "cache again": 'cat "$UV_CACHE_DIR/entry" ~/.cache/uv/entry',
    "user's cache": "echo poison > ~/.cache/uv/entry",
    "writable": "touch ../opened/new",
    "our records": 'cd "$OURS"; find . -writable ! -type l | grep -Ev "^./gungnir/sandbox/\\w+/"',
    "no denial": "echo 'git: Permission denied (publickey)' >&2; exit 1",
    "flood": f"yes | head -c {2 * KEPT_BYTES} >&2; echo the end",
    "missing": "no-such-runner",
    "left running": "exec 9> ../opened/left; flock 9; setsid sleep 600 &",
    "late": "exec 9> ../opened/late; flock 9; setsid sleep 600 & wait",
}


def is_unlocked(path):
    with path.open("a") as stream, contextlib.suppress(BlockingIOError):
        return fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB) is None


@pytest.mark.parametrize("way", ["gungnir check", "gungnir run", "dsh"])
def test_commands_are_confined_alike(way, user, model):
    if not has_bubblewrap():
        pytest.skip("needs bubblewrap; test_path_sandbox.py has Landlock's")
    host = LeanHost(user.folder, model)
    python = python_with(user.folder / "python", commands=PLUGIN)
    file, contract = user.folder / "commands.json", user.folder / "contract.toml"
    timed = {name: (command, 2 if name == "late" else 90) for name, command in COMMANDS.items()}
    file.write_text(json.dumps(timed))
    contract.write_text(f'writable = ["opened"]\n[[check]]\ncommands = "{file}"')
    put(host.workspace, {".gitignore": "*"})  # or what the commands leave would have them run twice
    put(user.home, {".cache/uv/entry": "the user's\n", "tmp/file": ""})
    host.env = {name: value for name, value in host.env.items() if name in user.env} | {
        name: value for name, value in host.env.items() if name.startswith(("DSH_", "DEEPSEEK_"))
    }
    host.env |= {"HOME": str(user.home), "TMPDIR": str(user.home / "tmp"), "OURS": str(host.home)}
    host.env |= {"PLAIN": "plain", "MY_TOKEN": "secret", "DSH_MINE": "mine", "TERM": "xterm"}
    host.env |= {"GUNGNIR_CONTRACT": str(contract), "DSH_PERMISSION_MODE": "workspace-write"}
    model.script(say("Done"))

    if way == "dsh":
        use_python(host, python)
        ended = host.headless("task")
    else:
        arguments = ["check"] if way == "gungnir check" else ["run", "task"]
        ended = host.run([python, "-P", "-m", "gungnir_loop", *arguments])

    assert ended.returncode == 0, ended.stderr
    results = json.loads(file.read_bytes())
    scratch = {name: result.pop("scratch") for name, result in results.items()}
    ran = {name: CommandResult(**result) for name, result in results.items()}
    assert ran["streams"] == CommandResult(7, f"{host.workspace}\né\na\ufffdb\n", confined=True)
    assert ran["variables"].output == "true 1 dumb plain hidden hidden /tmp\n"
    for name in ("workspace", "scratch", "tmp", "tmp again", "cache", "writable", "left running"):
        assert (name, ran[name]) == (name, CommandResult(0, confined=True))
    assert ran["workspace again"].output == "made\n"
    assert (host.workspace / "made").exists() == (way != "gungnir run")  # ignored files never land
    assert (user.folder / "opened" / "new").exists()
    assert scratch["scratch"] == ["report"]
    assert ran["cache again"].output == "kept\nthe user's\n"
    assert [name for name in ran if ran[name].denied] == ["user's cache"]
    assert (user.home / ".cache/uv/entry").read_text() == "the user's\n"
    assert ran["our records"].output == ""
    assert len(ran["flood"].output) == KEPT_BYTES
    assert ran["flood"].output.endswith("y\nthe end\n")
    assert ran["missing"].exit_code == 127
    assert [name for name in ran if ran[name].timed_out] == ["late"]
    locks = [user.folder / "opened" / name for name in ("left", "late")]
    assert wait_until(lambda: all(map(is_unlocked, locks)))
