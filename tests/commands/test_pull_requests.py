"""`gungnir check` in a pull request's job: the base that it finds, and `--markdown`."""

import json

import pytest
from markdown_it import MarkdownIt
from support.proving import put
from support.trees import commit_all, git

from gungnir_loop import Outcome, RunResult, StopCondition, UsageError
from gungnir_loop.checks import ToReview
from gungnir_loop.report.markdown import to_markdown
from gungnir_loop.results import Verdict
from gungnir_loop.workspace.git.base_commit import pull_request_base

pytestmark = pytest.mark.tier("quick")


def id_of(root, ref):
    return git(root, "rev-parse", ref).decode().strip()


@pytest.fixture
def origin(tmp_path):
    """`main` has moved on since `work` left it, and `merge` joins the two as GitHub does."""
    origin = tmp_path / "origin"
    put(origin, {"gungnir.toml": 'protect = ["kept"]', "kept": "1"})
    commit_all(origin)
    for branch, files in (("work", {"kept": "2"}), ("main", {"other": "1"})):
        git(origin, "checkout", "-qB", branch, "main")
        put(origin, files)
        commit_all(origin)
    git(origin, "checkout", "-qb", "merge")
    git(origin, "merge", "-q", "--no-edit", "work")
    return origin


def on_github(origin, clone, branch, *depth):
    git(origin, "clone", "-q", "-b", branch, *depth, origin.as_uri(), str(clone))
    return {
        "GITHUB_BASE_REF": "main",
        "GITHUB_WORKSPACE": str(clone),
        "GITHUB_REF": "refs/pull/1/merge",
        "GITHUB_SHA": id_of(origin, "merge"),
    }


@pytest.mark.parametrize(
    ("branch", "depth", "base"),
    [("merge", [], "main"), ("merge", ["--depth=2"], "main"), ("work", [], "main~1")],
)
def test_on_github_the_base_leaves_out_what_others_merged(origin, tmp_path, branch, depth, base):
    env = on_github(origin, tmp_path / "clone", branch, *depth)
    assert pull_request_base(tmp_path / "clone", env) == id_of(origin, base)
    assert pull_request_base(origin, env) is None


@pytest.mark.parametrize(
    ("branch", "depth", "cure"),
    [
        ("merge", ["--depth=1"], "fetch-depth: 0"),
        ("work", ["--depth=1", "--no-single-branch"], "fetch-depth: 0"),
        ("main", [], "not the pull request's work"),
    ],
)
def test_a_base_that_cannot_be_found_is_never_guessed(origin, tmp_path, branch, depth, cure):
    env = on_github(origin, tmp_path / "clone", branch, *depth)
    with pytest.raises(UsageError, match=cure):
        pull_request_base(tmp_path / "clone", env)


def test_a_shallow_clone_does_for_checks_that_need_no_old_state(origin, host):
    host.env |= on_github(origin, host.workspace, "merge", "--depth=1")
    assert host.gungnir("check").returncode == 2
    (host.workspace / "gungnir.toml").unlink()
    assert host.gungnir("check", "--check", "true").returncode == 0


@pytest.mark.parametrize(("kept", "exit_code"), [("2", 3), ("1", 0)])
def test_in_a_merge_queue_work_is_judged_by_the_contract_of_its_base(origin, host, kept, exit_code):
    host.env |= on_github(origin, host.workspace, "main")
    base, event = id_of(origin, "main"), host.root / "event.json"
    put(host.workspace, {"kept": kept, "new": "1"})
    if exit_code:
        put(host.workspace, {"gungnir.toml": '[[check]]\nrun = "true"'})
    commit_all(host.workspace)
    host.env |= {"GITHUB_BASE_REF": "", "GITHUB_EVENT_NAME": "merge_group"}
    unknown = host.gungnir("check")
    assert (unknown.returncode, "names no base" in unknown.stderr) == (2, True)
    event.write_text(json.dumps({"merge_group": {"base_sha": base}}))
    host.env["GITHUB_EVENT_PATH"] = str(event)
    ran = host.gungnir("check")
    assert (ran.returncode, "kept was changed" in ran.stderr) == (exit_code, exit_code == 3)
    assert f"comparing with {base}" in ran.stderr


@pytest.mark.parametrize(("branch", "target"), [("work", None), ("merge", "main")])
def test_on_gitlab_committed_work_is_judged_against_its_base(origin, host, branch, target):
    git(origin, "clone", "-q", "-b", branch, origin.as_uri(), str(host.workspace))
    host.env |= {
        "CI_PROJECT_DIR": str(host.workspace),
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": id_of(origin, "main~1"),
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": id_of(origin, target) if target else "",
    }
    ran = host.gungnir("check")
    assert (ran.returncode, "kept was changed" in ran.stderr) == (3, True)
    assert f"comparing with {id_of(origin, target or 'main~1')}" in ran.stderr
    assert host.gungnir("check", "--since", "HEAD").returncode == 0


def test_in_the_markdown_all_of_the_works_text_is_code(host):
    words = r"@team #1 <img src=x> [a](b)\n```\n/merge\r# big $MY_TOKEN"
    host.env["MY_TOKEN"] = "abcdefgh12345678"
    check = ["check", "--markdown", "v.md", "--env", "MY_TOKEN", "--check"]
    assert host.gungnir(*check, f'printf "{words}"; false'.replace("`", r"\`")).returncode == 3
    page = (host.workspace / "v.md").read_text()
    tokens = MarkdownIt().parse(page)
    prose = [each.content for each in tokens if each.content and each.type != "code_block"]
    assert {*prose} - {"Warnings"} == {"Gungnir: failed", "Checks", "Evidence"}
    assert ("\n    /merge" in page, "abcdefgh" in page) == (True, False)


def test_the_markdown_lists_the_code_to_review():
    review = (ToReview("@team.py", 3, 5, "unrun"),)
    checks = (Verdict(name="pytest", kind="tests", status="pass", review=review),)
    page = to_markdown(
        RunResult(
            outcome=Outcome.UNBROKEN, stop_condition=StopCondition.PASS, reason="", checks=checks
        )
    )
    assert page.startswith("### Gungnir: unbroken\n")
    assert "#### Notes\n\n    @team.py:3-5  no test runs this\n" in page


def test_no_earlier_verdict_outlives_a_fault_and_a_jobs_summary_is_added_to(host):
    summary = host.root / "summary"
    summary.write_text("Built.")
    host.env["GITHUB_STEP_SUMMARY"] = str(summary)
    for file in (summary, host.root / "v.md"):
        host.gungnir("check", "--check", "true", "--markdown", str(file))
    assert summary.read_text().startswith("Built.\n### Gungnir: proven")
    assert host.gungnir("check", "--no-such", "--markdown", "../v.md").returncode == 2
    page = (host.root / "v.md").read_text()
    assert page.startswith("### Gungnir: not judged")
    assert "--no-such" in page


def test_the_result_files_name_the_cause_of_exit_2(host):
    put(host.workspace, {"kept": "1"})
    commit_all(host.workspace)
    files = ["--markdown", "../v.md", "--junit", "../v.xml"]
    assert host.gungnir("check", "--check", "true", "--since", "@nobody", *files).returncode == 2
    heading, cause = (t for t in MarkdownIt().parse((host.root / "v.md").read_text()) if t.content)
    assert (heading.content, cause.type) == ("Gungnir: not judged", "code_block")
    assert "@nobody" in cause.content
    assert "@nobody" in (host.root / "v.xml").read_text()
