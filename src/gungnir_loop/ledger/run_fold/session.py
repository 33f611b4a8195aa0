"""The fold's rules for one session's work: its steps, what the guards count, claims and endings."""

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import EXAM
from gungnir_loop.judge.declarations import declarations_in, with_reasons
from gungnir_loop.judge.review import questions_of
from gungnir_loop.ledger import events
from gungnir_loop.ledger.events import Notice
from gungnir_loop.ledger.run_state import Claim, Counters, Route, RunState, failures
from gungnir_loop.ledger.streaks import Streak
from gungnir_loop.ledger.stream import require
from gungnir_loop.results import Cause, End, Outcome, Usage
from gungnir_loop.routing import MAX_MODE_TRANSITIONS_PER_TURN


def counters_after_ending(state: RunState) -> Counters:
    """Return the counters that further work begins with. Only a verdict renews them.

    What was asked and declared holds for as long as the old state does.
    """
    if state.end is None or state.end.outcome in (Outcome.CANCELLED, Outcome.ERROR):
        return state.counters
    asked, declared = state.counters.questioned, state.counters.declared
    return state.counters.renewed()._replace(questioned=asked, declared=declared)


def joined(state: RunState, event: events.SessionJoined) -> RunState:
    """Make the event's session and model the run's current ones."""
    if event.session != state.session:  # Each session numbers its own turns.
        state = state._replace(route=state.route._replace(position=(0, 0)))
    return state._replace(session=event.session, model=event.model)


def turn_started(state: RunState, event: events.TurnStarted) -> RunState:
    """Begin a turn, which clears the last turn's claim and ending."""
    # The same number again is a turn whose start the host lost in a crash.
    require(event.turn >= state.route.position[0], "the position goes backwards")
    attempts = state.attempts
    shelved = {n: each for n, each in attempts.shelved.items() if n != attempts.current}
    return state._replace(
        route=Route(state.route.mode, (event.turn, 0)),
        counters=counters_after_ending(state)._replace(reviewing=False),
        claim=Claim(),
        end=None,
        turns=state.turns._replace(accepted=None, recheck=None, awaits_message=False),
        work=state.work._replace(is_final=False),
        delivery=state.delivery._replace(not_landed=None),
        attempts=attempts._replace(shelved=shelved),
    )


def _moved(route: Route, turn: int, step: int) -> Route:
    """Move the route to this step. A new turn's count of switches starts at zero."""
    require((turn, step) >= route.position, "the position goes backwards")
    return Route(route.mode, (turn, step), route.switches if turn == route.position[0] else 0)


def mode_switched(state: RunState, event: events.ModeSwitched) -> RunState:
    """Change the mode, and count that against the turn's switches unless it is the first mode."""
    route = _moved(state.route, event.turn, event.step)
    require(event.previous == route.mode, f"the mode is {route.mode}, not {event.previous}")
    require(event.mode != route.mode, "it changes nothing")
    switches = route.switches if route.mode is None else route.switches + 1
    require(switches <= MAX_MODE_TRANSITIONS_PER_TURN, "the turn's switches are spent")
    return state._replace(route=route._replace(mode=event.mode, switches=switches))


def mode_held(state: RunState, event: events.ModeHeld) -> RunState:
    """Move the route to the event's step, in the same mode."""
    mode = state.route.mode
    require(mode is not None, "no transition came before it")
    require(event.mode == mode, f"the mode is {mode}, not {event.mode}")
    return state._replace(route=_moved(state.route, event.turn, event.step))


def requested(state: RunState, event: events.Requested) -> RunState:
    """Count a step. A request of the root agent also clears the claim and the ending."""
    usage = attrs.evolve(state.usage, steps=state.usage.steps + 1)
    if event.is_subagent:
        return state._replace(usage=usage)
    return state._replace(usage=usage, claim=Claim(), end=None)


def replied(state: RunState, event: events.Replied) -> RunState:
    """Add a reply's tokens and cost to the usage, and keep its answer if it has one."""
    require(min(event.input_tokens, event.output_tokens) >= 0, "a count is negative")
    usage = attrs.evolve(
        state.usage,
        input_tokens=state.usage.input_tokens + event.input_tokens,
        output_tokens=state.usage.output_tokens + event.output_tokens,
        cached_tokens=state.usage.cached_tokens + event.cached_tokens,
        estimated=state.usage.estimated or event.estimated,
    )
    answer = state.answer if event.answer is None else event.answer
    review = state.review._replace(is_acceptance_news=False)
    state = state._replace(usage=usage, answer=answer, review=review)
    if event.dollars is None:
        return state
    return priced(state, events.Priced(event.dollars, event.priced_tokens))


def priced(state: RunState, event: events.Priced) -> RunState:
    """Add the cost of tokens that are already counted."""
    charge = Usage(dollars=event.dollars, priced_tokens=event.priced_tokens)
    return state._replace(usage=state.usage.plus(charge))


def _with_streak(counters: Counters, agent: str, streak: Streak) -> Counters:
    return counters._replace(streaks={**counters.streaks, agent: streak})


def _after_work(counters: Counters) -> Counters:
    """Reset the counters of idleness."""
    return counters._replace(idle_since_refusal=False, idle_rounds=0)


def calls_finished(state: RunState, event: events.CallsFinished) -> RunState:
    """Add the calls to the agent's streak of repeats, and clear the claim."""
    streak = state.counters.streak(event.agent)
    streak = streak.after_calls(event.fingerprints, state.terms.limits.stall_stop)
    counters = _with_streak(state.counters, event.agent, streak)
    if event.is_work:
        counters = _after_work(counters)
    return state._replace(counters=counters, claim=Claim())


def workspace_seen(state: RunState, event: events.WorkspaceSeen) -> RunState:
    """Note the workspace's digest in the agent's streak of repeats."""
    streak = state.counters.streak(event.agent).after_workspace_digest(event.digest)
    return state._replace(counters=_with_streak(state.counters, event.agent, streak))


def waited(state: RunState, event: events.Waited) -> RunState:
    """Count an idle round if the wait is in a goal round. Any other wait changes nothing."""
    if not event.is_goal_round:
        return state
    idle_rounds = state.counters.idle_rounds + 1
    return state._replace(counters=state.counters._replace(idle_rounds=idle_rounds))


def notified(state: RunState, event: events.Notified) -> RunState:
    """Update the counters for a notice that the model was given."""
    counters = state.counters
    match event.kind:
        case Notice.REFUSAL:
            require(state.claim.is_judged, "no claim was judged")
            failing = failures(state.verdicts)
            counters = counters._replace(
                refusals=counters.refusals + 1,
                counted_refusals=counters.counted_refusals + (0 if state.has_progressed else 1),
                fewest_failures=min(failing, counters.fewest_failures or failing),
                idle_since_refusal=True,
            )
        case Notice.QUESTION:
            asked = {item.key for item in questions_of(state.verdicts)}
            counters = counters._replace(questioned=counters.questioned | asked)
        case Notice.REVIEW:
            counters = counters._replace(reviewing=True, reviewed=True)
        case Notice.BLANK:
            counters = counters._replace(blanks=counters.blanks + 1)
        case Notice.JOB:
            counters = counters._replace(reported_jobs=counters.reported_jobs.union(event.jobs))
        case Notice.STALL:
            warned = counters.streak(event.agent)._replace(warned=True)
            counters = _with_streak(counters, event.agent, warned)
    if event.kind in (Notice.REFUSAL, Notice.QUESTION, Notice.REVIEW):
        state = state._replace(claim=state.claim._replace(kind=None))
    return state._replace(counters=counters)


def warned(state: RunState, event: events.Warned) -> RunState:
    return state._replace(warnings=tuple(dict.fromkeys([*state.warnings, event.text])))


def claimed(state: RunState, event: events.Claimed) -> RunState:
    """Open a claim for the judge, and keep the declarations in the model's answer."""
    require(event.kind in ("answer", "goal"), "its kind is unknown")
    declared = {**state.counters.declared, **declarations_in(state.answer)}
    counters = state.counters._replace(reviewing=False, blanks=0, declared=declared)
    if event.follows_work:
        counters = _after_work(counters)
    return state._replace(claim=Claim(event.kind), counters=counters)


def judged(state: RunState, event: events.Judged) -> RunState:
    """Keep the verdicts on the open claim, and mark it as judged."""
    require(state.claim.kind is not None and not state.claim.is_judged, "no claim awaits them")
    return state._replace(
        claim=state.claim._replace(is_judged=True),
        verdicts=tuple(with_reasons(each, state.counters.declared) for each in event.verdicts),
        earlier_verdicts=state.verdicts,
        review=state.review._replace(taken_back=event.taken_back),
        outputs=state.outputs.union(event.outputs),
        work=state.work._replace(snapshot=event.snapshot or state.work.snapshot),
    )


def ended(state: RunState, end: End) -> RunState:
    """Set the ending. Refuse a pass unless every check has passed on the final answer."""
    needed = state.terms.verdict_names
    if end.outcome.has_passed:
        passed = [verdict.name for verdict in state.verdicts if verdict.status is Status.PASS]
        is_fresh = state.claim == Claim("answer", is_judged=True)
        needed = [*needed, *(verdict.name for verdict in state.verdicts if verdict.kind == EXAM)]
        require(is_fresh and bool(needed) and passed == needed, "not every check has a fresh pass")
    if end.outcome is Outcome.COMPLETED and needed:
        is_question = end.cause is Cause.QUESTION and state.changed_nothing
        require(is_question, "there were checks to run")
    return state._replace(end=end)
