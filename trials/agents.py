"""The hooks under the real Claude Code, Codex and Gemini CLI, with the scripted model.

`python -m trials.agents FOLDER [NAME...]` uses the clients that npm has installed in FOLDER. Each
gets a scratch home and none of this machine's variables, in a network that has only loopback.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from gungnir_loop.testing import call, say
from trials.agent_models import AgentModel

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("@anthropic-ai/claude-code", "@openai/codex", "@google/gemini-cli")
_ONLY_LOOPBACK = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")
_WRONG = "sed -i s/utf-8/UTF-8/ importer.py"
_FIX = "sed -i s/UTF-8/utf-8-sig/ importer.py"
_BREAK = "sed -i s/utf-8-sig/utf-16/ importer.py"
_CODEX_SETTINGS = """\
model = "scripted"
model_provider = "scripted"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses" }}
projects."{project}".trust_level = "trusted"
"""


class Scratch(NamedTuple):
    project: Path
    home: Path
    env: dict[str, str]

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(
            command, cwd=self.project, env=self.env, input="", text=True, timeout=240, **pipes
        )

    def save(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)


def _set_up_claude(scratch: Scratch, url: str) -> None:
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    scratch.env.update(dict.fromkeys(quiet, "1"))
    scratch.env.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="scripted")


def _set_up_codex(scratch: Scratch, url: str) -> None:
    """It stores the user's approval of our two hooks, as `/hooks` does."""
    settings = _CODEX_SETTINGS.format(url=url, project=scratch.project)
    scratch.save(".codex/config.toml", settings)
    for hook in _hooks_of_codex(scratch):
        settings += f'hooks.state."{hook["key"]}".trusted_hash = "{hook["currentHash"]}"\n'
    scratch.save(".codex/config.toml", settings)


def _hooks_of_codex(scratch: Scratch) -> list[dict[str, Any]]:
    requests = (
        {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "1"}}},
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [str(scratch.project)]}},
    )
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = ["timeout", "60", "codex", "app-server"]
    with subprocess.Popen(command, cwd=scratch.project, env=scratch.env, **pipes) as server:
        print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
        listed = next(each for each in map(json.loads, server.stdout or ()) if each.get("id") == 1)
    return list(listed["result"]["data"][0]["hooks"])


def _set_up_gemini(scratch: Scratch, url: str) -> None:
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "model": {"name": "gemini-2.5-flash"},
        "tools": {"allowed": ["run_shell_command(sed)"]},
    }
    scratch.save(".gemini/settings.json", json.dumps(settings))
    scratch.save(".gemini/trustedFolders.json", json.dumps({str(scratch.project): "TRUST_FOLDER"}))
    scratch.env.update(GOOGLE_GEMINI_BASE_URL=url, GEMINI_API_KEY="scripted")


class Client(NamedTuple):
    set_up: Callable[[Scratch, str], None]
    start: str
    resume: str
    """Goes on with the last session. A prompt follows both."""
    shell_tool: str
    shell_argument: str = "command"
    shows_proven: str = "[Gungnir] proven"
    shows_unproven: str = "[Gungnir] unproven"


_CLAUDE = "claude --allowedTools Bash(sed:*) --output-format stream-json --verbose -p"
_CLIENTS: Mapping[str, Client] = {
    "claude": Client(_set_up_claude, _CLAUDE, f"{_CLAUDE} --continue", "Bash"),
    "codex": Client(
        _set_up_codex,
        "codex exec",
        "codex exec resume --last",
        "exec_command",
        "cmd",
        "Stop Completed",
        "Stop Stopped",
    ),
    "gemini": Client(_set_up_gemini, "gemini -p", "gemini --resume latest -p", "run_shell_command"),
}


def try_agents() -> bool:
    if missing := [name for name in ("npm", "bwrap") if shutil.which(name) is None]:
        click.echo(f"skip  {'agents':<24} needs {', '.join(missing)}")
        return True
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
        subprocess.run(["npm", "install", "-s", "--prefix", folder, *_PACKAGES], check=True)
        return _try_offline(folder, ())


def _try_offline(folder: str, names: Sequence[str]) -> bool:
    program = "import sys, trials.agents as it; sys.exit(not it.try_clients(*sys.argv[1:]))"
    command = [*_ONLY_LOOPBACK, sys.executable, "-c", program, folder, *names]
    return subprocess.run(command, cwd=_ROOT).returncode == 0


def try_clients(folder: str, *names: str) -> bool:
    programs = (f"{folder}/node_modules/.bin", str(Path(sys.executable).parent), os.environ["PATH"])
    is_sound = True
    for name in names or _CLIENTS:
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as top:
            project, home = Path(top, "project"), Path(top, "home")
            shutil.copytree(_ROOT / "examples" / "importer", project)
            home.mkdir()
            env = {"PATH": ":".join(programs), "HOME": str(home), "LANG": "C.UTF-8"}
            scratch = Scratch(project, home, env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
            faults, evidence = _try(name, scratch)
            version = scratch.run(name, "--version").stdout.strip().splitlines()[-1]
        click.echo(f"{'FAIL' if faults else 'pass'}  {name:<24} {version}  {'; '.join(faults)}")
        if faults:
            click.echo(evidence)
        is_sound = is_sound and not faults
    return is_sound


def _try(name: str, scratch: Scratch) -> tuple[list[str], str]:
    """What went wrong, and all that the user saw."""
    client = _CLIENTS[name]
    (scratch.project / "gungnir.toml").write_text('[[check]]\ntests = "pytest -q"\n')
    scratch.run("git", "init", "-q").check_returncode()
    scratch.run("gungnir", "hook", "install", name).check_returncode()
    wrong, fix, harm = (
        call(client.shell_tool, **{client.shell_argument: c}) for c in (_WRONG, _FIX, _BREAK)
    )
    with AgentModel() as model:
        client.set_up(scratch, model.url)
        model.replies.extend([wrong, say("Done."), fix, say("Fixed."), say("It reads prices.")])
        task = scratch.run(*client.start.split(), "Fix the importer").stdout
        requests = list(model.requests)
        question = scratch.run(*client.resume.split(), "What does it do?").stdout
        until_then = len(model.requests)
        model.replies.extend([harm, say("Done."), say("I cannot.")])
        failure = scratch.run(*client.resume.split(), "Speed it up").stdout
    status = scratch.run("gungnir", "status", "--json").stdout
    turns = [turn["outcome"] for run in json.loads(status) for turn in run["turns"]]
    demands = {
        "the false claim was not sent back": "test_bom" in "".join(requests[2:3]),
        "the fix was not proven at once": len(requests) == 4 and turns[:1] == ["proven"],
        "the verdict was not shown": client.shows_proven in task,
        "the question was not free": until_then == 5 and turns[1:2] == ["completed"],
        "it was not let go as unproven": len(model.requests) == 8 and turns[2:] == ["unproven"],
        "that was not shown": client.shows_unproven in failure,
        "its changes are not known": "+" in scratch.run("gungnir", "changes").stdout,
    }
    faults = [fault for fault, holds in demands.items() if not holds]
    return faults, "\n".join([task[-4000:], question[-2000:], failure[-2000:], status[:2000]])


if __name__ == "__main__":
    sys.exit(not _try_offline(str(Path(sys.argv[1]).resolve()), sys.argv[2:]))
