"""`gungnir hook install` and `uninstall`."""

import json
import subprocess

import pytest
from support.proving import put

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
