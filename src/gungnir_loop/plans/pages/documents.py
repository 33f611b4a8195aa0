"""The pages that are written beside a plan, each a pure function of the ledger."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import Contract
from gungnir_loop.judge.feedback import evidence
from gungnir_loop.plans.model.plan import Stage
from gungnir_loop.plans.pages.markdown import bullets, facts, inline, page, verbatim
from gungnir_loop.plans.state.next_step import NextStep, command, describe_finding, next_step, risks
from gungnir_loop.plans.state.plan_state import PlanState, StageStatus, Try, TryResult
from gungnir_loop.results import Verdict
from gungnir_loop.text import counted

_GENERATED = "Written from the ledger by `gungnir plan`. An edit here changes nothing."
_ANSWER_CHARS = 2000
_OUTPUT_CHARS = 800
_SHOWN_FAILURES = 5


def checkpoint(state: PlanState, entry: Try) -> str:
    """Return the page that records one try."""
    stage = state.plan.stage(entry.stage)
    tries = state.tries_of(stage.id)
    is_latest = entry is tries[-1]
    status = state.status(stage.id) if is_latest else "superseded"
    if entry.undone:
        following = "none; this try was undone"
    elif not is_latest:
        following = f"try {entry.number + 1} of this stage"
    elif state.status(stage.id) is StageStatus.DONE:
        followers = [each.id for each in state.plan.stages if stage.id in each.needs]
        following = f"stage {stage.handoff or followers[0]}" if followers else "the final gate"
    else:
        following = next_step(state).action
    return page(
        f"Checkpoint: stage {stage.id}, try {entry.number}",
        _GENERATED,
        facts(
            {
                "Owner": stage.owner,
                "Status": "undone" if entry.undone else status,
                "Result": f"{entry.result}: {entry.reason}" if entry.result else "none yet",
                "Kind": stage.kind,
                "Permission": stage.permission,
                "Exit gate": stage.exit_gate,
                "Handoff": stage.handoff or "none",
                "Retention": stage.retention,
                "Session": entry.session or "none yet",
                "Heartbeat": _format_timestamp(entry.heartbeat or entry.started),
                "Next step": following,
            }
        ),
        *_attempts(entry),
        *_rollback(state, entry),
        "## Commands",
        _checks(stage.contract),
        "## Evidence",
        bullets(map(_verdict_line, entry.verdicts)),
        *_outputs(entry.verdicts),
        *(["## The model's answer", verbatim(entry.answer, _ANSWER_CHARS)] if entry.answer else []),
    )


def session_state(state: PlanState) -> str:
    """Return the page that says where the plan stands."""
    now, plan = next_step(state), state.plan
    return page(
        f"State of plan {state.id}",
        _GENERATED,
        facts({"Goal": plan.goal, "Owner": plan.owner, "State": f"{now.phase}: {now.reason}"}),
        "## Stages",
        _stages(state),
        *_lifecycle(state),
        *_final_gate(state),
    )


def next_actions(state: PlanState) -> str:
    """Return the page that says what is to be done next."""
    left = [stage for stage in state.plan.stages if state.status(stage.id) is not StageStatus.DONE]
    return page(
        f"Next actions of plan {state.id}",
        _GENERATED,
        *_owner_action(next_step(state)),
        "## Stages to finish",
        bullets(f"{stage.id} ({stage.exit_gate}): {stage.question}" for stage in left),
    )


def risk_ledger(state: PlanState) -> str:
    """Return the page of open risks, closed findings and reviews."""
    return page(
        f"Risks of plan {state.id}", _GENERATED, "## Open", bullets(risks(state)), *_history(state)
    )


def resume_prompt(state: PlanState) -> str:
    """Return all that a fresh session is told. It is about the work, and not about Gungnir."""
    now = next_step(state)
    if now.stage is not None:
        next_action = list(_assignment(state, now.stage))
    elif state.archived:
        next_action = ["## Next action", now.action]
    else:
        waiting = f"No stage can be worked on now: {inline(now.reason)}. This is for a person:"
        next_action = ["## Next action", waiting, *_owner_action(now)]
    return page(
        f"Resume plan {state.id}",
        "## Goal",
        verbatim(state.plan.goal),
        *_lifecycle(state),
        "## State",
        _stages(state),
        "## Open risks",
        bullets(risks(state)),
        *next_action,
    )


def retrospective(state: PlanState, retention: Sequence[str]) -> str:
    """Return the page that sums up an archived plan."""
    usage = state.usage()
    setbacks = [
        f"stage {each.stage}, try {each.number}, {each.result}: {each.reason}"
        for each in state.tries
        if each.result is not TryResult.PASSED
    ]
    return page(
        f"Retrospective of plan {state.id}",
        _GENERATED,
        facts(
            {
                "Goal": state.plan.goal,
                "Owner": state.plan.owner,
                "Outcome": next_step(state).reason,
                "Used": f"{counted(len(state.tries), 'session')}, {counted(usage.steps, 'step')}, "
                + counted(usage.tokens, "token"),
            }
        ),
        "## Stages",
        _stages(state),
        *_final_gate(state),
        "## Tries that did not pass",
        bullets(setbacks),
        "## Left open",
        bullets(risks(state)),
        *_history(state),
        "## Retention",
        bullets(retention),
    )


def _attempts(entry: Try) -> Iterator[str]:
    """Yield the section that lists a try's attempts, if it has any."""
    if entry.attempts:
        yield "## Attempts"
        yield bullets(
            f"Attempt {each.number}, {each.model or 'the default model'}, "
            f"{counted(each.usage.tokens, 'token')}{', kept' if each.kept else ''}: "
            f"{each.reason or 'unfinished'}"
            for each in entry.attempts
        )


def _rollback(state: PlanState, entry: Try) -> Iterator[str]:
    """Yield the section with the command that undoes a try's stage, if it can be undone."""
    if not entry.undone and state.can_undo(entry.stage):
        yield "## Rollback"
        yield "This takes the files and the plan back to the start of the stage:"
        yield verbatim(shlex.join(command(state, "undo", "--stage", entry.stage)))


def _assignment(state: PlanState, stage: Stage) -> Iterator[str]:
    """Yield the blocks that give a model this stage, with what earlier work reported."""
    for source in state.plan.stages:
        is_source = source.id in stage.needs or source.handoff == stage.id
        if is_source and (answer := _last_answer(state, source)):
            yield f"## What stage {source.id} reported"
            if source.contract.scope:
                yield inline(f"Its files are in: {', '.join(source.contract.scope)}")
            yield verbatim(answer, _ANSWER_CHARS)
    if answer := _last_answer(state, stage):
        yield "## What an earlier try of this stage reported"
        yield verbatim(answer, _ANSWER_CHARS)
    yield from _outputs(state.progress[stage.id].evidence)
    yield "## Next action"
    yield f"Do stage {stage.id} ({stage.kind}), and no other:"
    yield verbatim(stage.question)
    yield inline(f"This stage {stage.permission}.")
    if stage.contract.protect:
        yield inline(f"Leave unchanged: {', '.join(stage.contract.protect)}")
    yield "Checked when you finish:"
    yield _checks(state.contract_of(stage))
    yield "End with a short account of the result, for whoever comes next."


def _last_answer(state: PlanState, stage: Stage) -> str:
    """Return the model's latest answer in a stage, from a try that was not undone."""
    tries = reversed(state.tries_of(stage.id))
    return next((each.answer for each in tries if each.answer and not each.undone), "")


def _owner_action(now: NextStep) -> list[str]:
    return [inline(now.action), verbatim(shlex.join(now.command))]


def _stages(state: PlanState) -> str:
    return bullets(f"{s.id} ({s.kind}): {state.status(s.id)}" for s in state.plan.stages)


def _lifecycle(state: PlanState) -> Iterator[str]:
    """Yield the section that repeats the plan's `lifecycle` table, if it has one."""
    if lifecycle := state.plan.lifecycle:
        yield "## Lifecycle, which must stay as it is"
        yield facts({key: "; ".join(items) for key, items in lifecycle.items()})


def _checks(contract: Contract) -> str:
    return verbatim("\n".join(check.description for check in contract.checks)) or "None."


def _verdict_line(verdict: Verdict) -> str:
    return f"{verdict.status}: {verdict.name} ({verdict.summary})"


def _outputs(verdicts: Sequence[Verdict]) -> Iterator[str]:
    """Yield a section with the output of each of the first checks that did not pass."""
    failed = [each for each in verdicts if each.status is not Status.PASS and each.output.strip()]
    for verdict in failed[:_SHOWN_FAILURES]:
        yield f"## Output of {inline(verdict.name)}"
        yield verbatim(evidence(verdict, _OUTPUT_CHARS))


def _final_gate(state: PlanState) -> Iterator[str]:
    """Yield the section that says what the final gate found."""
    yield "## Final gate"
    if (gate := state.final_gate) is None:
        yield "It has not judged the present work."
        return
    yield facts(
        {
            "Result": gate.result,
            "Goal": gate.goal,
            "Claim": gate.claim,
            "Required evidence": "; ".join(gate.required_evidence) or "none",
            "Claimant": ", ".join(gate.claimant),
            "Verifier": gate.verifier or "none",
            "Open items": "; ".join(gate.open_items) or "none",
        }
    )


def _history(state: PlanState) -> Iterator[str]:
    """Yield the sections on closed findings, reviews and deviations."""
    yield "## Closed findings"
    yield bullets(describe_finding(finding) for finding in state.findings if not finding.open)
    yield "## Reviews"
    yield bullets(
        f"{'pass' if review.passed else 'fail'} by {review.reviewer}: "
        + (f"stage {review.stage}" if review.stage else "the whole plan")
        + (f", finding {review.finding}" if review.finding else "")
        + (f": {review.note}" if review.note else "")
        for review in state.reviews
    )
    yield "## Deviations"
    yield bullets(
        f"Cause: {each.cause}. Impact: {each.impact}. Decision: {each.decision} ({each.reviewer})."
        for each in state.deviations
    )


def _format_timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
