"""Each way of working, as an unprivileged user who may make no namespace, in the real host."""

import json
import subprocess
import sys

import pytest
from support.plans import Project, stage
from support.proving import GUNGNIR, put
from support.quick_boot import LeanHost
from support.sandbox import without_any_sandbox, without_namespaces
from support.trees import commit_all, git, picture

from gungnir_loop.testing import bash, call, say, write

TESTS = ("--tests", f"{sys.executable} -m unittest")
TEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n"
    "    def test_n(self): self.assertEqual(calc.double(2), {})\n"
)
FIX, DONE = bash("sed -i 's/n + 1/n + n/' calc.py"), say("Done.")


@pytest.fixture
def host(user, model):
    host = LeanHost(user.folder, model, keep=["tool-working-directory"])
    del host.env["DSH_PERMISSION_MODE"]
    host.env |= {"HOME": str(user.home), "SSH_AUTH_SOCK": ""}
    put(host.workspace, {"calc.py": "def double(n):\n    return n + 1\n"})
    put(host.workspace, {"test_calc.py": TEST.format(4)})
    commit_all(host.workspace)
    return host


def gungnir(host, *arguments, before=without_namespaces):
    ran = host.run([*before(), *GUNGNIR, *arguments, "--json"])
    assert ran.stdout, ran.stderr
    return json.loads(ran.stdout) | {"stderr": ran.stderr}


def code(host):
    return (host.workspace / "calc.py").read_text()


def test_a_run_is_confined_to_its_copy_and_lands_and_is_followed_up(host, model, user):
    put(user.home, {".ssh/key": "made up"})
    real, during = host.workspace / "calc.py", []
    trespass = f"cat ~/.ssh/key {real}; echo >> {real}; touch ~/new ../new"

    def claim(_):
        during.append(code(host))
        put(host.workspace, {"notes.txt": "mine"})
        return DONE

    model.script(bash(trespass), call("read", file_path=str(real)), DONE, FIX, claim)
    first = gungnir(host, "run", "fix it", *TESTS)
    told = [request.news for request in model.requests]
    assert (first["outcome"], "n + 1" in during[0]) == ("proven", True), first
    assert told[1].count("Permission denied") == 5 and "You work in a copy" in told[2]
    assert "test_n" in told[3] and "gungnir/views" not in told[3]
    assert git(host.workspace, "status", "--porcelain") == b" M calc.py\n?? notes.txt\n"

    more = "def triple(n):\n    return 3 * n\n"
    test = TEST.replace("double", "triple").format(6)
    model.script(bash(f"printf '{more}' >> calc.py"), write("test_more.py", test), DONE)
    second = gungnir(host, "run", "--resume", first["session"], "add triple")
    assert (second["outcome"], more in code(host)) == ("proven", True), second
    assert "fix it" in model.requests[-1].text and len(host.logs()) == 1


def test_work_that_names_the_copy_is_asked_about_and_proven_once_it_does_not(host, model):
    logs = 'pwd > run.log; printf "\\0$PWD" > compiled'
    model.script(FIX, bash(f'echo "data = $PWD/data" | tee app.ini uv.lock; {logs}'), DONE)
    model.script(bash("echo 'data = data' | tee app.ini uv.lock"), DONE)
    result = gungnir(host, "run", "fix it", "--check", TESTS[1])
    assert model.requests[3].news.count("relative path in its place in: app.ini, uv.lock\n") == 1
    assert (result["outcome"], len(model.requests)) == ("proven", 5), result


def test_work_that_keeps_the_path_of_the_copy_needs_review(host, model):
    model.script(FIX, bash('ln -s "$PWD/calc.py" link'), DONE, DONE)
    result = gungnir(host, "run", "fix it", "--check", TESTS[1])
    assert result["outcome"] == "unproven" and "names a temporary folder" in result["reason"]


def test_hidden_tests_judge_work_that_goes_to_a_branch(host, model):
    before = picture(host.workspace)
    look = f"cat test_calc.py {host.workspace}/test_calc.py; git show HEAD:test_calc.py"
    model.script(bash(look), FIX, DONE)
    result = gungnir(host, "run", "fix it", *TESTS, "--hide", "test_calc.py", "--branch", "fix")
    assert (result["outcome"], picture(host.workspace)) == ("proven", before), result
    assert "assertEqual" not in model.requests[-1].text
    assert git(host.workspace, "diff", "--name-only", "main", "fix") == b"calc.py\n"


@pytest.mark.tier("all")
def test_attempts_work_side_by_side(host, model):
    def reply(request):
        return DONE if any(each["role"] == "assistant" for each in request.messages) else FIX

    model.script(*[reply] * 4)
    result = gungnir(host, "run", "fix it", *TESTS, "--best-of", "2")
    assert (result["outcome"], len(result["attempts"])) == ("proven", 2), result
    assert "n + n" in code(host)


def test_a_session_that_began_in_the_folder_takes_its_conversation_into_a_copy(host, model):
    put(host.workspace, {"docs/notes.md": ""})
    model.script(call("working_directory", cd="docs"), say("Hello."))
    first = gungnir(host, "run", "look around")
    assert str(host.workspace / "docs") in model.requests[1].news
    (earlier,) = host.logs()

    model.script(bash("pwd"), FIX, DONE)
    second = gungnir(host, "run", "--resume", first["session"], "fix it", *TESTS)
    assert (second["outcome"], second["session"]) == ("proven", first["session"]), second
    assert "Hello." in model.requests[2].text and "Your files are now in" in model.requests[2].news
    assert "gungnir/work" in model.requests[3].news and "n + n" in code(host)
    assert earlier in host.logs()

    model.script(say("Nothing is left to do."), say("Nothing is left to do."))
    gungnir(host, "run", "--resume", first["session"], "anything else?")
    assert "Hello." in model.requests[5].text and len(host.logs()) == 2


@pytest.mark.tier("all")
def test_a_session_of_plain_dsh_goes_on_under_checks_in_a_copy(host, model):
    model.script(say("Hello."), FIX, DONE)
    assert host.headless("look around").returncode == 0
    session = host.logs()[0].header["id"]
    result = gungnir(host, "run", "--resume", session, "fix it", *TESTS)
    assert (result["outcome"], result["session"]) == ("proven", session), result
    assert "Hello." in model.requests[1].text and "n + n" in code(host)


@pytest.mark.tier("all")
def test_with_no_sandbox_at_all_the_option_keeps_the_views(host, model):
    during = []
    model.script(FIX, lambda _: during.append(code(host)) or DONE)
    result = gungnir(host, "run", "fix it", *TESTS, "--no-sandbox", before=without_any_sandbox)
    assert (result["outcome"], "n + 1" in during[0]) == ("proven", True), result
    assert "n + n" in code(host)


def test_a_plan_takes_its_stages_in_copies(host, model):
    stages = stage("one", check=f'tests = "{TESTS[1]}"'), stage("two", check='file = "notes"')
    project = Project(host).plan("", *stages)
    model.script(FIX, DONE, bash("touch notes"), DONE)
    result = gungnir(host, "plan", "run", project.name)
    assert (result["outcome"], "n + n" in code(host)) == ("proven", True), result
    assert (host.workspace / "notes").exists()


@pytest.mark.tier("all")
@pytest.mark.parametrize(("second", "outcome"), [("rm link", "proven"), ("true", "unproven")])
def test_a_stage_that_names_the_copy_is_held_until_it_does_not(host, model, second, outcome):
    project = Project(host).plan("", stage("one", check=f'run = "{TESTS[1]}"'))
    model.script(FIX, bash('ln -s "$PWD/calc.py" link'), DONE, bash(second), DONE)
    result = gungnir(host, "plan", "run", project.name)
    assert (result["outcome"], len(model.requests)) == (outcome, 5), result


def test_a_hook_sends_a_false_claim_back_and_proves_the_fix(host):
    def send(event):
        about = {"session_id": "one", "cwd": str(host.workspace), "prompt": "fix it"}
        return subprocess.run(
            [*without_namespaces(), *GUNGNIR, "hook", "judge", "claude"],
            input=json.dumps({**about, "hook_event_name": event}),
            env=host.env,
            capture_output=True,
            text=True,
        ).stdout

    put(host.workspace, {"gungnir.toml": f'[[check]]\ntests = "{TESTS[1]}"'})
    send("UserPromptSubmit")
    put(host.workspace, {"calc.py": "def double(n):\n    return n + 3\n"})
    assert json.loads(send("Stop"))["decision"] == "block"
    put(host.workspace, {"calc.py": "def double(n):\n    return n + n\n"})
    assert "[Gungnir] proven" in send("Stop")
