"""`gungnir hook install` and `uninstall`."""

import json
import shlex
import subprocess
import sys

import pytest
from commands.hook.test_agent_run import Agent
from support.proving import GUNGNIR, put
from support.sandbox import without_any_sandbox

from gungnir_loop.commands.hook.dialects import DIALECTS

pytestmark = pytest.mark.tier("quick")


@pytest.fixture
def project(host):
    put(host.workspace, {"gungnir.toml": '[[check]]\nrun = "true"'})
    return host


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=list(DIALECTS))
def test_all_else_is_kept_and_uninstall_gives_back_the_same_bytes(project, dialect):
    own = [dialect.entry(dialect.stop_event, "say fertig")]
    theirs = {**dialect.required_settings, "naïve": [1.5], "hooks": {dialect.stop_event: own}}
    saved = json.dumps(theirs, indent="\t", ensure_ascii=False) + "\n"
    put(project.workspace, {dialect.settings: saved.replace("\n", "\r\n")})
    path = project.workspace / dialect.settings
    path.chmod(0o600)
    before = path.read_bytes()
    for _ in range(2):
        assert project.gungnir("hook", "install", dialect.name).returncode == 0
    hooks = json.loads(path.read_bytes())["hooks"]
    assert (hooks[dialect.stop_event][:-1], len(hooks[dialect.prompt_event])) == (own, 1)
    project.gungnir("hook", "uninstall", dialect.name)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o600)
    path.unlink()
    for step in ("install", "uninstall"):
        project.gungnir("hook", step, dialect.name)
    assert not path.parent.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n// mine\n"a": 1}', "line 2"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"hooks": {"AfterAgent": {}}}', "a list for each event"),
        ("[]", "must be an object"),
    ],
)
def test_settings_that_could_not_be_kept_whole_are_left_alone(project, text, cause):
    put(project.workspace, {".gemini/settings.json": text})
    ran = project.gungnir("hook", "install", "gemini")
    assert (ran.returncode, cause in ran.stderr, "BeforeAgent" in ran.stderr) == (2, True, True)
    assert (project.workspace / ".gemini/settings.json").read_text() == text


def test_nothing_is_written_through_a_link_or_with_no_contract(project):
    (project.root / "elsewhere").mkdir()
    (project.workspace / ".claude").symlink_to(project.root / "elsewhere")
    assert "leads out" in project.gungnir("hook", "install", "claude").stderr
    (project.workspace / "gungnir.toml").unlink()
    assert "gungnir init" in project.gungnir("hook", "install", "codex").stderr
    assert [*(project.root / "elsewhere").iterdir(), *project.workspace.glob(".codex")] == []


def test_the_installed_command_runs_and_never_exits_2(project):
    project.gungnir("hook", "install", "claude")
    settings = json.loads((project.workspace / ".claude/settings.json").read_text())
    command = settings["hooks"]["Stop"][0]["hooks"][0]["command"]
    ran = project.run(["sh", "-c", command])
    assert (ran.returncode, "not judged" in json.loads(ran.stdout)["systemMessage"]) == (0, True)
    of_another_release = ["sh", "-c", command.replace(" claude ", " --unknown ")]
    assert subprocess.run(of_another_release, capture_output=True).returncode == 1


def test_endless_input_is_not_judged_and_a_long_prompt_is(project):
    judge = shlex.join([sys.executable, "-P", "-m", "gungnir_loop", "hook", "judge", "claude"])
    ran = project.run(["sh", "-c", f"yes | {judge}"])
    assert (ran.returncode, "not judged" in json.loads(ran.stdout)["systemMessage"]) == (0, True)
    assert "limit of 32 MiB" in ran.stdout
    assert "using gungnir.toml" in Agent(project).prompt("word " * 400_000)["systemMessage"]


def test_entries_from_881d81a_still_judge_and_are_replaced_by_a_new_install(project):
    command = f"{sys.executable} -P -m gungnir_loop hook judge claude || exit 1"
    entries = [{"hooks": [{"type": "command", "command": command, "timeout": 3600}]}]
    old = {"hooks": {"UserPromptSubmit": entries, "Stop": entries}}
    put(project.workspace, {".claude/settings.json": json.dumps(old)})
    for event, file in (("UserPromptSubmit", "../before"), ("Stop", "work")):
        given = json.dumps({"hook_event_name": event, "session_id": "1", "cwd": "."})
        ran = project.run(["sh", "-c", f"touch {file}; echo '{given}' | {command}"])
    assert json.loads(ran.stdout)["systemMessage"].startswith("[Gungnir] proven")
    project.gungnir("hook", "install", "claude")
    hooks = json.loads((project.workspace / ".claude/settings.json").read_text())["hooks"]
    assert {event: len(each) for event, each in hooks.items()} == dict.fromkeys(
        DIALECTS["claude"].events, 1
    )


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=list(DIALECTS))
def test_the_users_settings_need_no_project_and_may_be_a_link(host, dialect):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        host.env.pop(name, None)
    host.env["HOME"] = str(host.root / "me")
    put(host.root, {"dotfiles.json": "{}\n", f"me/{dialect.settings}.other": ""})
    link = host.root / "me" / dialect.settings
    link.symlink_to(host.root / "dotfiles.json")
    assert (
        host.gungnir("hook", "install", dialect.name, "--user", "--contract", "a").returncode == 2
    )
    assert host.gungnir("hook", "install", dialect.name, "--user").returncode == 0
    assert f"hook judge {dialect.name} --user" in (host.root / "dotfiles.json").read_text()
    host.gungnir("hook", "uninstall", dialect.name, "--user")
    assert (link.is_symlink(), "hook" in link.read_text()) == (True, False)
    assert list(host.workspace.iterdir()) == []


def test_geminis_entries_name_the_variables_that_it_would_strip_and_hold_no_value(project):
    project.gungnir("hook", "install", "gemini")
    text = (project.workspace / ".gemini/settings.json").read_text()
    [handler] = json.loads(text)["hooks"]["AfterAgent"][0]["hooks"]
    assert (handler["env"]["DSH_HOME"], str(project.home) in text) == ("${DSH_HOME:-}", False)


@pytest.mark.tier("all")
def test_with_no_sandbox_at_all_install_refuses_until_it_is_told_to_do_without(project):
    del project.env["DSH_PERMISSION_MODE"]
    install, agent = [*without_any_sandbox(), *GUNGNIR, "hook", "install", "claude"], Agent(project)
    refused, path = project.run(install), project.workspace / agent.dialect.settings
    assert (refused.returncode, "--no-sandbox" in refused.stderr, path.exists()) == (2, True, False)

    assert project.run([*install, "--no-sandbox"]).returncode == 0
    command = json.loads(path.read_bytes())["hooks"]["Stop"][0]["hooks"][0]["command"]
    for event in ("UserPromptSubmit", "Stop"):
        answer = subprocess.run(
            [*without_any_sandbox(), "sh", "-c", command],
            input=json.dumps({**agent.about, "hook_event_name": event, "prompt": "Do it"}),
            env=project.env,
            capture_output=True,
            text=True,
        )
        agent.put({"new": ""})
    assert "[Gungnir] proven" in answer.stdout, answer
    project.gungnir("hook", "uninstall", "claude")
    assert not path.exists()
