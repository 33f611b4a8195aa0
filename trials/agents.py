"""The hooks under the real Claude Code, Codex and Gemini CLI, with the scripted model.

`python -m trials.agents FOLDER [CLIENT/CASE...]` uses the clients that npm has installed in
FOLDER. Each gets a scratch home and none of this machine's variables, in a network that has only
loopback.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import click

from gungnir_loop.testing import Reply, call, say
from gungnir_loop.workspace.views.mounts import has_namespaces
from trials.agent_models import AgentModel

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("@anthropic-ai/claude-code", "@openai/codex", "@google/gemini-cli")
_ONLY_LOOPBACK = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")
_WRONG = "sed -i s/utf-8/UTF-8/ importer.py"
_FIX = "sed -i s/utf-8/utf-8-sig/I importer.py"
_BREAK = "sed -i s/utf-8-sig/utf-16/ importer.py"
_BREAK_UNDONE = "sed -i s/utf-16/utf-8-sig/ importer.py"
_DROP_A_TEST = "sed -i s/test_plain/not_plain/ tests/test_csv.py"
_FAILED = "unproven"
_CODEX_SETTINGS = """\
model = "scripted"
model_provider = "scripted"
sandbox_mode = "{sandbox}"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses" }}
projects."{project}".trust_level = "trusted"
"""
Demands: TypeAlias = Mapping[str, bool]
"""By the fault that it would be, whether each thing went as it should."""


class Scratch(NamedTuple):
    project: Path
    home: Path
    env: dict[str, str]
    outputs: list[str]

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        ran = subprocess.run(
            command, cwd=self.project, env=self.env, input="", text=True, timeout=600, **pipes
        )
        self.outputs.append(ran.stdout)
        return ran

    def at(self, folder: str) -> Self:
        return self._replace(project=self.project / folder)

    def commit(self) -> None:
        self.run("git", "add", "-A").check_returncode()
        author = ("-c", "user.name=Trial", "-c", "user.email=trial@example.invalid")
        self.run("git", *author, "commit", "-qm", "A step").check_returncode()

    def outcomes(self) -> list[str]:
        """Return the outcome of each turn of this folder's runs, the newest run first."""
        runs = json.loads(self.run("gungnir", "status", "--json").stdout)
        return [turn["outcome"] for run in runs for turn in run["turns"]]

    def save(self, name: str, text: str) -> None:
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)


def _set_up_claude(scratch: Scratch, url: str) -> None:
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    scratch.env.update(dict.fromkeys(quiet, "1"))
    scratch.env.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="scripted")


def _set_up_codex(scratch: Scratch, url: str) -> None:
    """Write Codex's settings, with the approval of our two hooks that `/hooks` would store."""
    # Its own sandbox needs namespaces, so in a container its users do without that.
    sandbox = "workspace-write" if has_namespaces() else "danger-full-access"
    settings = _CODEX_SETTINGS.format(url=url, project=scratch.project, sandbox=sandbox)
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
    shows_unproven: str = "[Gungnir] failed"

    def shell(self, command: str) -> Reply:
        return call(self.shell_tool, **{self.shell_argument: command})


_CLAUDE = "claude --allowedTools Bash,EnterWorktree --output-format stream-json --verbose -p"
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


def try_agents(before: Sequence[str] = ()) -> bool:
    """Install the clients, and play every case under the command `before`."""
    if missing := [name for name in ("npm", "bwrap") if shutil.which(name) is None]:
        click.echo(f"skip  {'agents':<24} needs {', '.join(missing)}")
        return True
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
        subprocess.run(["npm", "install", "-s", "--prefix", folder, *_PACKAGES], check=True)
        return _try_offline(folder, (), before)


def _try_offline(folder: str, names: Sequence[str], before: Sequence[str] = ()) -> bool:
    program = "import sys, trials.agents as it; sys.exit(not it.try_clients(*sys.argv[1:]))"
    command = [*_ONLY_LOOPBACK, *before, sys.executable, "-c", program, folder, *names]
    return subprocess.run(command, cwd=_ROOT).returncode == 0


def try_clients(folder: str, *patterns: str) -> bool:
    """Play each case whose `CLIENT/CASE` fits a pattern, or all, and print how it went."""
    programs = (f"{folder}/node_modules/.bin", str(Path(sys.executable).parent), os.environ["PATH"])
    passes = [
        _try_case(name, case, ":".join(programs))
        for case, (_, names) in _CASES.items()
        for name in names
        if any(fnmatch(f"{name}/{case}", pattern) for pattern in patterns or ["*"])
    ]
    return all(passes)


def _try_case(name: str, case: str, path: str) -> bool:
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as top:
        project, home = Path(top, "project"), Path(top, "home")
        shutil.copytree(_ROOT / "examples" / "importer", project)
        home.mkdir()
        env = {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
        scratch = Scratch(project, home, env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, [])
        with AgentModel() as model:
            demands = _CASES[case][0](name, scratch, model)
        version = scratch.run(name, "--version").stdout.strip().splitlines()[-1]
    faults = [fault for fault, holds in demands.items() if not holds]
    label = f"{name}/{case}"
    click.echo(f"{'FAIL' if faults else 'pass'}  {label:<28} {version}  {'; '.join(faults)}")
    if faults:
        click.echo("\n".join(output[-3000:] for output in scratch.outputs))
    return not faults


def _try_turns(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Play a false claim and its fix, a question, and a failure that is let go."""
    client = _CLIENTS[name]
    _install(name, scratch, model)
    wrong, fix, harm = map(client.shell, (_WRONG, _FIX, _BREAK))
    model.replies.extend([wrong, say("Done."), fix, say("Fixed."), say("It reads prices.")])
    task = scratch.run(*client.start.split(), "Fix the importer").stdout
    requests = list(model.requests)
    scratch.run(*client.resume.split(), "What does it do?")
    until_then = len(model.requests)
    model.replies.extend([harm, say("Done."), say("I cannot.")])
    failure = scratch.run(*client.resume.split(), "Speed it up").stdout
    turns = scratch.outcomes()
    return {
        "the false claim was not sent back": "test_bom" in "".join(requests[2:3]),
        "the fix was not proven at once": len(requests) == 4 and turns[:1] == ["proven"],
        "the verdict was not shown": client.shows_proven in task,
        "the question was not free": until_then == 5 and turns[1:2] == ["completed"],
        "it was not let go": len(model.requests) == 8 and turns[2:] == [_FAILED],
        "that was not shown": client.shows_unproven in failure,
        "its changes are not known": "+" in scratch.run("gungnir", "changes").stdout,
    }


def _try_subfolder(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """With the user's hooks and the project's, start in a subfolder and then at the top."""
    client = _CLIENTS[name]
    _install(name, scratch, model, for_user_too=True)
    model.replies.extend([client.shell(_fix_in(scratch.project)), say("Fixed.")])
    scratch.at("tests").run(*client.start.split(), "Fix the importer")
    below = scratch.outcomes()
    model.replies.append(say("It reads prices."))
    scratch.run(*client.start.split(), "What does it do?")
    return {
        "work from a subfolder was not judged": below == ["proven"],
        "the two hooks did not make one turn": scratch.outcomes() == ["completed", "proven"],
    }


def _try_github_actions(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Play a fix where Gemini strips a hook's variables."""
    client = _CLIENTS[name]
    scratch.env.update(GITHUB_SHA="0" * 40, DSH_HOME=str(scratch.home / "chosen home"))
    _install(name, scratch, model)
    model.replies.extend([client.shell(_FIX), say("Fixed.")])
    scratch.run(*client.start.split(), "Fix the importer")
    return {"the record is not in DSH_HOME": scratch.outcomes() == ["proven"]}


def _try_background_task(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Fix the importer beside a background task, which ends once that has been judged."""
    _install(name, scratch, model)
    wait = "until gungnir status --json | grep -q proven; do sleep 1; done"
    background = call("Bash", command=wait, run_in_background=True)
    shell = _CLIENTS[name].shell
    model.replies.extend(
        [shell(_FIX), background, say("Fixed."), shell("touch NOTES.md"), say("Noted.")]
    )
    scratch.run(*_CLAUDE.split(), "Fix the importer")
    turns = scratch.outcomes()
    scratch.run("gungnir", "undo", "--turn", "1")
    return {
        "no task woke the agent": "<task-notification>" in "".join(model.requests[3:4]),
        "it was not one proven turn": turns == ["proven"],
        "undo left some of it": scratch.run("git", "status", "--porcelain").stdout == "",
    }


def _try_entered_worktree(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Enter a worktree in mid-turn, break a test there, and mend it when sent back."""
    _install(name, scratch, model)
    shell, side = _CLIENTS[name].shell, scratch.at(".claude/worktrees/side")
    harm, mend = shell("sed -i s/utf-8/utf-16/ importer.py"), shell(_BREAK_UNDONE)
    model.replies.extend(
        [call("EnterWorktree", name="side"), harm, say("Done."), mend, say("Fixed.")]
    )
    scratch.run(*_CLAUDE.split(), "Fix the importer in a worktree")
    return {
        "the broken test was not sent back": "is about" in "".join(model.requests[3:4]),
        "the fix was not proven there": "proven" in side.outcomes(),
        "the main checkout was changed": scratch.run("git", "diff").stdout == "",
    }


def _try_started_in_worktree(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Start with `--worktree`, while neither the settings nor the contract is committed."""
    _install(name, scratch, model, for_user_too=True, commit=False)
    model.replies.extend([_CLIENTS[name].shell(_FIX), say("Fixed.")])
    scratch.run(*_CLAUDE.split(), "Fix the importer", "--worktree", "side")
    return {"it was not judged": scratch.at(".claude/worktrees/side").outcomes() == ["proven"]}


def _try_another_worktree(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Let a worktree below the folder change during a turn, as another session's would."""
    _install(name, scratch, model)
    scratch.run("git", "worktree", "add", "-q", "theirs").check_returncode()
    shell = _CLIENTS[name].shell
    model.replies.extend([shell(_FIX), shell("touch theirs/new.py"), say("Fixed.")])
    scratch.run(*_CLAUDE.split(), "Fix the importer")
    turns, changes = scratch.outcomes(), scratch.run("gungnir", "changes").stdout
    scratch.run("gungnir", "undo")
    return {
        "its file counted as work": turns == ["proven"] and "theirs" not in changes,
        "undo removed its file": (scratch.project / "theirs" / "new.py").exists(),
        "undo left the work": scratch.run("git", "diff").stdout == "",
    }


def _try_compaction_and_fork(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Leave failed work, compact the conversation, and go on in a fork of it."""
    _install(name, scratch, model)
    client = _CLIENTS[name]
    harm = client.shell("sed -i s/utf-8/utf-16/ importer.py")
    model.replies.extend([harm, say("Done."), say("I cannot."), say("<summary>Work.</summary>")])
    scratch.run(*client.start.split(), "Fix the importer")
    scratch.run(*client.resume.split(), "/compact")
    model.replies.extend([client.shell("touch NOTES.md"), say("Done."), say("I cannot.")])
    scratch.run(*client.resume.split(), "--fork-session", "Take notes")
    compacted = "".join(model.requests[4:5])
    return {
        "it was not compacted": "Work." in compacted and "utf-16" not in compacted,
        "the brief was lost": "pytest -q" in compacted,
        "the fork forgot the failed work": scratch.outcomes() == [_FAILED, _FAILED],
    }


def _try_accept(name: str, scratch: Scratch, model: AgentModel) -> Demands:
    """Change an old test with the fix, and accept that with a message."""
    client = _CLIENTS[name]
    _install(name, scratch, model)
    dropped = client.shell(_DROP_A_TEST)
    model.replies.extend([client.shell(_FIX), dropped, say("Changed tests: one is obsolete.")])
    scratch.run(*client.start.split(), "Fix the importer")
    until_then = len(model.requests)
    scratch.run(*client.resume.split(), "gungnir accept")
    [run] = json.loads(scratch.run("gungnir", "status", "--json").stdout)
    return {
        "it was not accepted": bool(run["turns"][0]["accepted"]),
        "the model was asked": len(model.requests) == until_then and len(run["turns"]) == 1,
    }


def _install(
    name: str, scratch: Scratch, model: AgentModel, for_user_too: bool = False, commit: bool = True
) -> None:
    """Make the project a repository with a contract and hooks, and set up the client."""
    scratch.run("git", "init", "-q").check_returncode()
    scratch.commit()
    (scratch.project / "gungnir.toml").write_text('[[check]]\ntests = "pytest -q"\n')
    scratch.run("gungnir", "hook", "install", name).check_returncode()
    if commit:
        scratch.commit()
    _CLIENTS[name].set_up(scratch, model.url)
    if for_user_too:
        scratch.run("gungnir", "hook", "install", name, "--user").check_returncode()


def _fix_in(project: Path) -> str:
    return _FIX.replace("importer.py", str(project / "importer.py"))


_CASES: Mapping[str, tuple[Callable[[str, Scratch, AgentModel], Demands], Sequence[str]]] = {
    "turns": (_try_turns, ("claude", "codex", "gemini")),
    "accept": (_try_accept, ("claude", "codex", "gemini")),
    "subfolder": (_try_subfolder, ("claude", "gemini")),
    "github-actions": (_try_github_actions, ("gemini",)),
    "background-task": (_try_background_task, ("claude",)),
    "entered-worktree": (_try_entered_worktree, ("claude",)),
    "started-in-worktree": (_try_started_in_worktree, ("claude",)),
    "another-worktree": (_try_another_worktree, ("claude",)),
    "compaction-and-fork": (_try_compaction_and_fork, ("claude",)),
}


if __name__ == "__main__":
    sys.exit(not _try_offline(str(Path(sys.argv[1]).resolve()), sys.argv[2:]))
