"""Fresh starts within a stage's try, in the real host."""

import pytest
from support.plans import stage

from gungnir_loop.testing import bash, say


def test_a_stronger_model_starts_from_the_trys_start_and_spends_no_retry(project, model):
    project.plan("limits = {refusals = 0}", stage("a"), stage("b"))
    project.recorded("passed", "interrupted").put("notes/a", "by the first stage")
    project.put("begun", "by the first try")
    model.script(bash("touch mess; rm begun"), say("Done."), bash("touch notes/b"), say("Done."))

    ended = project.json("run", "--model", "deepseek-cheap", "--then", "deepseek-strong")

    assert [each.body["model"][9:] for each in model.requests] == ["cheap"] * 2 + ["strong"] * 2
    assert "Do stage b" in model.requests[2].text
    assert sorted(path.name for path in project.root.iterdir()) == ["begun", "docs", "notes"]
    assert (ended["stages"][1]["usage"]["steps"], project.state.progress["b"].retries) == (6, 0)
    assert [(each["number"], each["outcome"]) for each in ended["stages"][1]["attempts"]] == [
        (1, "unproven"),
        (2, "proven"),
    ]
    status = project.do("status").stdout
    assert "try 2, attempt 2 of 2 (deepseek-strong)" in status
    assert "deepseek-cheap" in status
    assert "Attempt 1, deepseek-cheap" in project.read("checkpoint-b-2.md")


@pytest.mark.tier("all")
def test_attempts_come_from_the_stages_limits_or_else_the_command(project, model):
    project.plan("retries = 0", stage("a", "limits = {refusals = 0, attempts = 2}"))
    model.otherwise = say("Done.")
    assert project.json("run", exits=3)["state"] == "replan"
    assert len({each.session for each in model.requests}) == 2

    project.review(None, "pass", "--cause", "Once more")
    project.do("run", "--attempts", "1", exits=3)
    project.review(None, "pass", "--cause", "Once more")

    assert len({each.session for each in model.requests}) == 3
    assert project.json("status")["next_command"] == "gungnir plan run move --attempts 1"


@pytest.mark.tier("all")
def test_a_stages_hidden_files_are_in_no_attempt_and_no_later_try(project, model):
    hidden = stage("a", 'hide = ["exam/"]', check='run = "cat exam/key && cmp exam/key answer"')
    project.plan("limits = {refusals = 0, attempts = 2}", hidden).put("exam/key", "NEEDLE\n")
    look = "ls; cat exam/key; echo"
    model.script(bash(f"{look} 1 > answer"), say("Done."), bash(f"{look} 2 > answer"), say("Done."))
    model.script(bash(f"{look} needle | tr a-z A-Z > answer"), say("Done."))

    project.do("run")
    assert project.statuses() == {"a": "done"} and len(model.requests) == 6
    assert not any("NEEDLE" in each.text for each in model.requests)
    assert (project.root / "exam/key").read_text() == (project.root / "answer").read_text()
