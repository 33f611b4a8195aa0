"""Made-up credentials in a scratch home: who can read them, and where they may show."""

import json
import re
import socket
import sys

import pytest
from support.plans import ONE_CLAIM, Project, stage
from support.proving import put, run_json
from support.quick_boot import LeanHost
from support.trees import commit_all, git

import gungnir_loop
from gungnir_loop.testing import bash, call, say

MADE_UP = "zq81-Made-Up-77"
STORES = (".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".git-credentials")


def passes(user, *commands, **options):
    result = gungnir_loop.check(checks=commands, cwd=user.workspace, env=user.env, **options)
    return [each.status == "pass" for each in result.checks]


def test_a_check_reads_a_registrys_settings_and_only_the_stores_that_are_opened(user):
    put(user.home, dict.fromkeys([*STORES, ".npmrc", ".ssh/known_hosts"], MADE_UP))
    put(user.gungnir_home, {".credentials.yaml": MADE_UP})
    closed = [*(user.home / name for name in STORES), user.gungnir_home / ".credentials.yaml"]
    files = [*closed, user.home / ".ssh/known_hosts", user.home / ".npmrc"]
    reads = [f"grep -q Made '{file}'" for file in files]

    assert passes(user, *reads) == [False] * 6 + [True]
    opened = [user.home / name for name in (".aws", ".git-credentials", ".ssh/known_hosts")]
    assert passes(user, *reads, readable=opened) == [False, True, False, True, False, True, True]
    assert passes(user, "touch ~/.ssh/new", "touch ~/.aws/new", readable=opened) == [False] * 2


def test_a_workspace_inside_a_store_still_works(user):
    user.workspace = user.home / ".kube" / "project"
    put(user.workspace, {"file": ""})
    assert passes(user, "test -f file") == [True]


@pytest.mark.parametrize("in_tmp", [False, True])
def test_the_ssh_agent_is_out_of_reach_until_it_is_opened(user, tmp_path_factory, in_tmp):
    path = (tmp_path_factory.mktemp("a") if in_tmp else user.folder) / "agent"
    user.env["SSH_AUTH_SOCK"] = str(path)
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(path))
        assert passes(user, 'test -S "$SSH_AUTH_SOCK"') == [False]
        assert passes(user, 'test -S "$SSH_AUTH_SOCK"', readable=[path]) == [True]


def test_no_secret_reaches_the_model_or_anything_that_is_printed_or_stored(user, model):
    host = LeanHost(user.folder, model, keep=["tool-fs-search"])
    del host.env["DSH_PERMISSION_MODE"]
    host.env |= {"HOME": str(user.home), "DATABASE_URL": f"postgres://app:{MADE_UP}@db/app"}
    host.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "seen"}
    put(user.home, {STORES[0]: "private-words", STORES[1]: "opened-words"})
    failing = (
        "import os, pytest\n@pytest.mark.parametrize('url', [os.environ['OTHER_URL']])\n"
        "def test_it(url):\n    assert 'X' in dict(os.environ)\n"
    )
    put(host.workspace, {"test_it.py": failing})
    commit_all(host.workspace)
    key, opened = (str(user.home / name) for name in STORES[:2])
    reads = [call("read", file_path=each) for each in (key, opened)]
    search = call("grep", pattern="words", path=str(user.home / ".ssh"))
    model.script(bash(f"cat {key} {opened}; git config a.b; env"), *reads, search)
    model.script(say("Done."), say("Done."))
    tests = f"DB_PASS=Typed-Out-55 {sys.executable} -m pytest -vv -p no:cacheprovider"
    tests = f"OTHER_URL=postgres://u:In-An-Id@localhost/db {tests}"
    junit, page = user.folder / "junit.xml", user.folder / "report.html"

    options = ("--tests", tests, "--readable", opened, "--junit", junit, "--json")
    ran = host.gungnir("run", "Fix it", *options)
    host.gungnir("report", "-o", page)

    told = [each.news for each in model.requests]
    assert "opened-wordsseen" in told[1] and "opened-words" in told[3]
    assert "closed to this work" in told[2] and "closed to this work" in told[4]
    assert "[secret:DATABASE_URL]" in json.loads(ran.stdout)["checks"][0]["output"]
    shown = [ran.stdout, ran.stderr, junit.read_text(), page.read_text(), model.requests[-1].text]
    run = json.loads(ran.stdout)["session"]
    shown += [host.gungnir("status", run, *more).stdout for more in ([], ["--json"])]
    shown.append(host.gungnir("check", run).stderr)
    for secret in MADE_UP, "private-words", "Typed-Out-55", "In-An-Id":
        assert re.findall(f".{{,80}}{secret}", "\n".join(shown)) == []
    ledger = b"".join(each.read_bytes() for each in (host.home / "gungnir").glob("ledger*"))
    assert b"test_it" in ledger and MADE_UP.encode() not in ledger


def test_the_model_reads_no_secret_of_the_home_a_git_remote_or_a_deep_env_file(user, model):
    host = LeanHost(user.folder, model)
    del host.env["DSH_PERMISSION_MODE"]
    host.env["HOME"] = str(user.home)
    masked = {
        ".npmrc": "//registry.example.invalid/:_authToken=Made-Up-Npm-1",
        ".cargo/credentials.toml": '[registry]\ntoken = "Made-Up-Cargo-2"',
        ".cache/huggingface/token": "Made-Up-Hub-3",
        ".zshrc": "export OTHER_TOKEN=Made-Up-Shell-4",
    }
    closed = (".pypirc", ".pgpass", ".my.cnf", ".bash_history", ".psql_history")
    put(user.home, masked | dict.fromkeys(closed, "closed-words"))
    put(host.workspace, {".gitignore": ".env", "a/b/c/.env": "DB_PASS=Made-Up-Deep-5"})
    commit_all(host.workspace)
    git(host.workspace, "remote", "add", "origin", "https://me:Made-Up-Git-6@example.invalid/a")
    files = [*(str(user.home / name) for name in (*masked, *closed)), "a/b/c/.env"]
    reads = (call("read", file_path=each) for each in files)
    model.script(bash(f"git remote -v; tail {' '.join(files)}"), *reads, say("Done."))

    assert run_json(host, "Look", "--check", "true")["outcome"] == "unbroken"

    told = model.requests[1].news
    assert "origin\thttps://me:[secret:URL]@example.invalid/a" in told
    assert "//registry.example.invalid/:_authToken=[secret:_authToken]" in told
    assert told.count("[secret:") == 7  # The remote is listed twice.
    assert re.findall("Made-Up.*|closed-words", model.requests[-1].text) == []


@pytest.fixture
def guarded(user, model):
    """A host in its sandbox, a check that needs a variable and a store, and what opens them."""
    host = LeanHost(user.folder, model)
    del host.env["DSH_PERMISSION_MODE"]
    host.env |= {"HOME": str(user.home), "MY_TOKEN": MADE_UP}
    put(user.home, {STORES[1]: "opened-words"})
    check = f"printenv MY_TOKEN && grep -q opened ~/{STORES[1]}"
    return host, check, ("--env", "MY_TOKEN"), ("--readable", str(user.home / STORES[1]))


def test_a_resume_takes_env_and_readable_and_keeps_them(guarded, model):
    host, check, env, readable = guarded
    model.script(*[say("Done.")] * 5)
    first = run_json(host, "Go", "--check", check, *env)
    assert first["outcome"] == "unproven"
    second = run_json(host, "--resume", first["session"], *readable)
    assert (second["outcome"], second["checks"][0]["output"].strip()) == (
        "unbroken",
        "[secret:MY_TOKEN]",
    )


def test_a_plan_takes_env_and_readable_in_its_stages_and_its_final_gate(guarded, model):
    host, check, env, readable = guarded
    project = Project(host).plan(ONE_CLAIM, stage("a", check=f'run = "{check}"'))
    model.script(bash(f"cat ~/{STORES[1]}"), say("Done."))
    project.do("run", *env, *readable)
    assert "opened-words" in model.requests[1].news
    project.do("verify", *env, exits=3)
    project.do("verify", *readable, exits=3)
    project.do("verify", *env, *readable)
    assert not any(MADE_UP in project.read(name) for name in project.files())
