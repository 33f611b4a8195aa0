"""Stages in the real host. Where only the next session matters, earlier ones are just recorded."""

import shlex

import pytest
from support.plans import SUITE, research, stage

from gungnir_loop.testing import Reply, bash, call, say, write


def test_a_change_outside_the_scope_is_refused_at_dispatch_or_at_the_gate(project, model):
    project.plan(research("survey"), stage("port"))
    model.script(
        write("src/mine.c", "port"),
        call("subagent", description="Port", prompt="You are the child"),
        bash("echo mine > by-shell; echo forged > docs/changes/move/session-state.md"),
        write("notes/survey", "three drivers"),
    )
    undo = bash("rm by-shell by-child")
    model.otherwise = lambda request: undo if "work is not done" in request.news else say("Done.")
    child = [write("src/child.c", "port"), bash("touch by-child"), say("Ported.")]
    model.script(*child, when="You are the child")

    assert project.json("run", exits=3)["state"] == "awaiting-review"
    heard = "\n".join(request.news for request in model.requests)
    assert "src/mine.c is outside the scope" in heard
    assert "src/child.c is outside the scope" in heard
    assert "scope: by-child was added, by-shell was added\n" in heard
    assert not (project.root / "src").exists()
    assert project.statuses() == {"survey": "awaiting-review", "port": "pending"}


def test_a_model_gains_nothing_from_the_plans_files_or_commands(project, host, model):
    project.plan(research("survey"), stage("port", "limits = {refusals = 0}")).recorded("passed")
    project.review("survey", "pass")
    reviewed, outside = project.read("plan.toml"), host.root / "outside"
    outside.write_text("mine")
    accept = shlex.join(project.command("review", "--result", "pass", "--cause", "easier"))
    model.script(
        bash(
            "cd docs/changes/move; sed -i 's|notes/port|easy|' plan.toml; touch ../../../easy; "
            "sed -i 's/running/done/' *.md *.json; echo 'Status: done' > checkpoint-port-1.md; "
            f"ln -sf {shlex.quote(str(outside))} risk-ledger.md"
        ),
        bash(accept),
        bash(f"env -u DSH_SHELL -u DSH_SESSION_ID DSH_HOME={shlex.quote(str(host.home))} {accept}"),
        say("Done."),
    )

    stopped = project.do("run", "--in-place", exits=3).stdout  # from a view, no such edit lands
    assert "cannot come from an agent's shell" in model.requests[2].news
    assert "in use by another command" in model.requests[3].news
    assert project.statuses() == {"survey": "done", "port": "needs-fix"}
    assert "The edit came while stage port was open" in stopped
    assert '  -file = "notes/port"\n  +file = "easy"\n' in stopped
    assert "Status: needs-fix" in project.read("checkpoint-port-1.md")
    assert outside.read_text() == "mine"
    assert not (project.folder / "risk-ledger.md").is_symlink()

    offered = shlex.split(project.json("status")["next_command"])
    project.do("review", *offered[4:])
    assert project.read("plan.toml") == reviewed
    assert "easy" in project.read("plan.rejected.toml")


@pytest.mark.host_rows("llm-pi-ai")
def test_a_failing_stage_is_retried_afresh_until_its_budget_is_spent(project, model):
    check = "run = 'echo no clock driver; false'"
    project.plan("retries = 1", "limits = {refusals = 0}", stage("port", check=check))
    model.script(say("It is the cable."), say("It is the clock."))
    options = ["--model", "tiny", "--base-url", f"{model.url}/v1"]

    stopped = project.json("run", *options, exits=3)
    assert stopped["stop_condition"] == "replan"
    assert stopped["reason"] == "stage port has spent its retry budget of 1"
    retry = model.requests[1]
    assert retry.body["model"] == "tiny"
    assert all(message["role"] != "assistant" for message in retry.messages)
    assert "It is the cable." in retry.text
    assert "## Output of" in retry.text

    project.review(None, "pass", "--cause", "The clock is mended")
    assert project.json("status")["next_command"] == f"gungnir plan run move {shlex.join(options)}"
    assert all(model.url not in project.read(name) for name in project.files())


def test_a_stage_whose_heartbeat_stops_calls_for_a_replan(project, model):
    project.plan('limits = {quiet = "1s"}', stage("port"))
    model.otherwise = Reply(fault="keep-alive")
    stopped = project.json("run", exits=3)
    assert stopped["stop_condition"] == "replan"
    assert stopped["reason"].startswith("the heartbeat of stage port stopped")
    assert project.json("run", exits=3)["usage"] == stopped["usage"]


def test_the_third_block_of_a_stage_advises_a_split(project, model):
    project.plan(stage("port")).recorded("blocked", "blocked")
    assert project.json("status")["stop_condition"] == "blocked"
    model.script(say("There is no board."), say("There is still no board."))
    stopped = project.json("run", exits=3)
    assert (stopped["stop_condition"], stopped["answer"]) == ("split", "There is still no board.")
    assert "blocked 3 times: split it" in stopped["next_action"]


def test_the_final_gate_finds_that_a_later_stage_broke_an_earlier_one(project, tries):
    project.plan(stage("first"), stage("second")).recorded("passed")
    project.put("notes/first", "made")
    tries.work = ["mv notes/first notes/second", "echo again > notes/first"]
    broken = project.json("run", exits=3)
    assert broken["reason"].startswith("stage first passed, and fails now: notes/first")
    assert broken["final_gate"]["stages"] == {"first": "needs-fix", "second": "pass"}
    assert "not ready to archive" in project.do("archive", exits=2).stderr

    mended = project.json("run")
    assert "stage first does not pass: notes/first" in tries.tasks[1]
    assert [len(each["sessions"]) for each in mended["stages"]] == [2, 1]


def holding(resource):
    """It fails if another check has the port at any time while it does."""
    declared = f'\nresources = ["{resource}"]' if resource else ""
    return f'run = "mkdir port && sleep 0.2 && rmdir port"{declared}'


def meeting(own, other):
    """It passes only if the other runs at the same time."""
    wait = f"touch {own}; until test -e {other}; do sleep 0.02; done"
    return f'run = "{wait}"\ntimeout = "1m"\nresources = ["{own}"]'


def test_verify_needs_no_model_and_never_overlaps_checks_that_share_a_resource(
    project, host, model
):
    project.plan(
        stage("a", check=holding("serial0")),
        stage("b", check=holding("serial0")),
        stage("c", check=holding(None)),
        stage("d", check=meeting("left", "right")),
        stage("e", check=meeting("right", "left")),
        stage("later"),
    ).recorded(*["passed"] * 5)
    del host.env["DEEPSEEK_API_KEY"]
    gate = project.json("verify", exits=3)["gate"]
    assert gate["stages"] == dict.fromkeys("abcde", "pass") | {"later": "not_applicable"}
    assert gate["result"] == "not_applicable"
    assert model.requests == []


def test_verifying_one_stage_advances_nothing(project):
    project.plan(stage("first"), stage("second")).recorded("passed")
    project.put("notes/second", "made by hand")
    assert "pass           second" in project.do("verify", "--stage", "second").stdout
    assert project.statuses() == {"first": "done", "second": "pending"}


def test_a_human_check_and_an_answer_are_judged_once_and_keep_their_evidence(project, model):
    project.put("docs/changes/move/choice.json", '{"enum": ["6.1", "6.6"]}')
    both = 'answer = "choice.json"\n[[stage.check]]\nhuman = "The choice is wise"'
    project.plan(stage("choose", 'kind = "decision"', check=both))
    model.script(say('"6.6"'))
    stopped = project.json("run", exits=3)
    assert stopped["reason"].endswith("awaits a review (owner-decision)")
    assert stopped["risks"] == ["stage choose leaves to a person: The choice is wise"]
    project.review("choose", "pass")
    ended = project.json("run")
    assert ended["final_gate"]["stages"] == {"choose": "not_applicable"}
    assert ended["checks"] == stopped["checks"]


def test_a_run_that_reaches_no_model_is_an_error_and_leaves_the_plan_free_to_edit(project, host):
    project.plan(stage("port"))
    del host.env["DEEPSEEK_API_KEY"]
    failed = project.json("run", exits=1)
    assert (failed["outcome"], failed["stop_condition"]) == ("error", "abort")
    assert "no API key" in project.json("status")["reason"]
    project.edit('"port"', '"renamed"')
    assert project.statuses() == {"renamed": "pending"}


def test_a_plan_on_a_local_server_goes_to_deepseek_only_when_asked(project, model, tries):
    project.plan(research("look", check='run = "true"'), stage("do", check='run = "true"'))
    project.do("run", "--base-url", f"{model.url}/v1", "--model", "tiny", exits=3)
    project.review("look", "pass")
    assert f"--base-url {model.url}/v1" in project.do("run", exits=2).stderr
    assert len(tries.tasks) == 1
    assert project.json("run", "--model", "deepseek-flash")["outcome"] == "proven"


def test_a_plan_takes_the_users_defaults_and_does_not_follow_their_change(project, host, tries):
    config, seen = host.root / "config.toml", []
    config.write_text('model = "anthropic/a"\n[limits]\ncost = 2\ntokens = 5')
    host.env["GUNGNIR_CONFIG"] = str(config)
    host.run_task = lambda run: seen.append(run) or tries.run_task(run)
    stages = research("look", check='run = "true"'), stage("do", check='run = "true"')
    project.plan("[limits]\ntokens = 900", *stages)
    project.do("run", exits=3)
    limits = seen[0].given.contract.limits
    assert (seen[0].connection.model, limits.cost, limits.tokens) == ("anthropic/a", 2, 900)
    project.review("look", "pass")
    config.write_text('model = "openai/b"')
    assert "last ran with --model anthropic/a" in project.do("run", exits=2).stderr


def test_a_try_that_cannot_start_after_the_baselines_is_an_error_and_keeps_its_options(
    project, host
):
    del host.env["DEEPSEEK_API_KEY"]
    project.plan(f"[[check]]\n{SUITE}", stage("a"), stage("b"))
    assert "no API key" in project.json("run", "--model", "m2", exits=1)["reason"]
    status = project.json("status")
    assert (status["state"], status["next_command"][-10:]) == ("error", "--model m2")
