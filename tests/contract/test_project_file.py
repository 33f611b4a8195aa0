"""`gungnir.toml`, which `run` and `check` use unasked."""

import json

import pytest
from support.proving import put
from support.trees import commit_all, git

import gungnir_loop
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.contract.project_file import project_contract, read_project_file
from gungnir_loop.plugins import local_kinds
from gungnir_loop.testing import bash, say

quick = pytest.mark.tier("quick")
ANSWER = '[[check]]\nrun = "grep -qx 42 answer.txt"\n'
FULL = """protect = ["a"]
[[check]]
tests = "pytest"
may_fail = ["old"]
report = "out.xml"
[[check]]
run = "lint"
[[check]]
file = "README"
[limits]
steps = 7
refusals = 1
"""


def read(folder, text, **options):
    put(folder, {"gungnir.toml": text})
    return project_contract(
        read_project_file(folder), ContractOptions(**options), local_kinds({}), folder
    )


def check(host, **options):
    return gungnir_loop.check(**options, cwd=host.workspace, env=host.env)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("writable", 'writable = ["~"]'),
        ("readable", 'readable = ["~/.aws"]'),
        ("env", 'env = ["MY_TOKEN"]'),
        ("in_place", "in_place = true"),
        ("examiner", 'examiner = "model@http://127.0.0.1:1/v1"'),
        ("limits.not_yet_invented", "[limits]\nnot_yet_invented = 1"),
        (r"check\[1\].answer", '[[check]]\nanswer = "../schema.json"'),
        (r"check\[1\].of_a_plugin", '[[check]]\nof_a_plugin = "x"'),
    ],
)
def test_what_is_not_listed_is_refused_by_name(tmp_path, key, text):
    with pytest.raises(gungnir_loop.UsageError, match=f"{key}: not allowed .* --contract"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "text", ['file = "../x"', 'run = "x"\njunit = "/x.xml"', 'tests = "x"\nreport = "~/x.xml"']
)
def test_no_path_leaves_the_workspace(tmp_path, text):
    with pytest.raises(gungnir_loop.UsageError, match="not inside the workspace"):
        read(tmp_path, f"[[check]]\n{text}")


@quick
def test_no_link_leads_out_of_the_workspace(host):
    put(host.root, {"outside/note": "private words"})
    (host.workspace / "out").symlink_to(host.root / "outside")
    put(host.workspace, {"gungnir.toml": '[[check]]\nfile = "out/note"\ncontains = "private"'})
    assert check(host).outcome == "unproven"
    (host.workspace / "gungnir.toml").unlink()
    (host.workspace / "gungnir.toml").symlink_to(host.root / "outside/note")
    with pytest.raises(gungnir_loop.UsageError, match="is a link"):
        check(host)


def test_a_slip_is_told_from_a_refusal(tmp_path):
    with pytest.raises(gungnir_loop.UsageError, match=r"(?s)mean 'protect'.*under \[\[check"):
        read(tmp_path, 'protected = ["a"]\ntests = "pytest"')


def test_an_option_overrides_the_key_of_its_name_and_no_other(tmp_path):
    def seen(**options):
        contract = read(tmp_path, FULL, **options)
        suite = contract.checks[0].settings
        names = [each.name for each in contract.checks]
        return names, contract.protect, suite["may_fail"], "report" in suite, contract.limits.steps

    assert seen() == (["pytest", "lint", "README"], ("a",), ["old"], True, 7)
    assert seen(tests="tox") == (["tox", "lint", "README"], ("a",), ["old"], False, 7)
    others = {"checks": ["mypy"], "protect": ["b"], "may_fail": ["new"], "limits": {"steps": 9}}
    assert seen(**others) == (["pytest", "README", "mypy"], ("b",), ["new"], True, 9)


@quick
def test_check_says_that_it_uses_the_file_unless_another_or_none_is_asked_for(host):
    put(host.workspace, {"gungnir.toml": 'env = ["MY_TOKEN"]\n' + ANSWER, "answer.txt": "42\n"})
    assert check(host, contract=host.workspace / "gungnir.toml").outcome == "proven"
    assert [each.name for each in check(host, no_contract=True, checks=["true"]).checks] == ["true"]
    put(host.workspace, {"gungnir.toml": ANSWER})
    ran = host.gungnir("check")
    assert (ran.returncode, "using gungnir.toml: grep" in ran.stderr) == (0, True)


@quick
@pytest.mark.parametrize("edit", ['[[check]]\nrun = "true"\n', "not toml", None])
def test_check_reads_the_old_file_and_leaves_an_edit_open(host, edit):
    put(host.workspace, {"gungnir.toml": ANSWER, "answer.txt": "41\n"})
    commit_all(host.workspace)
    (host.workspace / "gungnir.toml").unlink()
    put(host.workspace, {"gungnir.toml": edit} if edit else {})
    assert [each.status for each in check(host).checks] == ["fail", "open"]
    put(host.workspace, {"answer.txt": "42\n"})
    assert (check(host).outcome, check(host).stop_condition) == ("unproven", "blocked")
    assert check(host, may_change=["gungnir.toml"]).outcome == "proven"
    put(host.workspace, {"gungnir.toml": "\ufeff# a comment\r\n" + ANSWER.replace("\n", "\r\n")})
    assert check(host).outcome == "proven"


@quick
def test_an_old_file_that_cannot_be_read_is_not_replaced_by_the_new_one(host):
    put(host.workspace, {"gungnir.toml": ANSWER, "answer.txt": "42\n"})
    commit_all(host.workspace)
    key = git(host.workspace, "rev-parse", "HEAD:gungnir.toml").decode().strip()
    (stored := host.workspace / ".git/objects" / key[:2] / key[2:]).unlink()
    stored.write_bytes(b"damaged")
    with pytest.raises(gungnir_loop.UsageError, match="cannot be read"):
        check(host)


def test_run_is_held_to_the_file_and_its_edit_awaits_a_person(host, model):
    put(host.workspace, {"gungnir.toml": ANSWER})
    weaken = "echo 42 > answer.txt; sed -i s/-qx/-q/ gungnir.toml"
    model.script(say("Done."), bash(weaken), say("Done."), say("I stand by it."))
    ran = host.gungnir("run", "--json", "Answer")
    result = json.loads(ran.stdout)
    assert "using gungnir.toml: grep" in ran.stderr
    assert (ran.returncode, [each["status"] for each in result["checks"]]) == (3, ["pass", "open"])
    assert "a person must approve" in model.requests[3].news
    assert check(host, run=result["session"], may_change=["gungnir.toml"]).outcome == "proven"
