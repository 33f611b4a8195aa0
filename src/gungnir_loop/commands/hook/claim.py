"""An agent's stop as a claim: the checks run, and the work is proven, sent back or let go."""

from functools import partial
from typing import TYPE_CHECKING

import anyio
import attrs

from gungnir_loop.commands.hook.protocol import HOOK_SECONDS, HookReply
from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.judging import Judgement
from gungnir_loop.judge.outcome import outcome_of
from gungnir_loop.judge.result_store import Scope
from gungnir_loop.ledger import events
from gungnir_loop.ledger.claims import judge_and_record
from gungnir_loop.ledger.decision import Objection, decide
from gungnir_loop.ledger.history import short_id
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.review import verdict_text
from gungnir_loop.plugins import local_kinds
from gungnir_loop.results import End, Outcome
from gungnir_loop.text import printable

if TYPE_CHECKING:
    from gungnir_loop.commands.hook.agent_run import AgentRun

_JUDGING_SECONDS = HOOK_SECONDS - 120


def handle_claim(run: "AgentRun", has_worked: bool) -> HookReply:
    """Judge the agent's work, and either send it back or end its turn."""
    place, name = run.place, run.stream.name
    run.record(events.Claimed(kind="answer", follows_work=has_worked))
    with marked_active(place.home, place.root), marked_active(place.home, name):
        judgement = anyio.run(partial(_judge, run))
    if judgement.snapshot is None:
        raise GungnirError(outcome_of(judgement.verdicts).reason)
    decision = decide(run.state)
    if isinstance(decision, Objection):
        run.record(events.Notified(agent=name, kind=decision.kind, text=decision.text))
        why = outcome_of(judgement.verdicts).reason
        return HookReply(printable(f"[Gungnir] sent back; {why}"), decision.text)
    run.end(decision, judgement.snapshot)
    return HookReply(_verdict(run, decision), is_unproven=decision.outcome is Outcome.UNPROVEN)


async def _judge(run: "AgentRun") -> Judgement:
    state, kinds = run.state, local_kinds(run.place.env)
    assert state.lock is not None
    judge = local_judge(
        state.terms, state.lock, run.place, kinds, after_the_work=True, outputs=state.outputs
    )
    # We see none of the agent's commands, so the scope is the whole turn.
    judge = attrs.evolve(judge, scope=Scope(f"{run.stream.name} {run.asked_at}"))
    with anyio.move_on_after(_JUDGING_SECONDS):
        return await judge_and_record(judge, run)
    raise GungnirError(f"the checks took over {_JUDGING_SECONDS // 60} minutes")


def _verdict(run: "AgentRun", end: End) -> str:
    """Word a turn's ending for the user."""
    lines = [f"[Gungnir] {verdict_text(end, run.state, 'send the message gungnir accept')}"]
    lines += (text for verdict in run.state.verdicts for text in verdict.warnings)
    if not run.state.is_settled:
        lines.append(f"The evidence: gungnir status {short_id(run.stream.name)}")
    return printable("\n".join(lines))
