"""From a run's events to its state. Pure, and strict: an event that cannot follow is rejected."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from gungnir_loop.checks import Status
from gungnir_loop.contract.model import EXAM, TESTS, Check, Contract, Grants
from gungnir_loop.judge.lock import Lock
from gungnir_loop.ledger.run_state import (
    EXAMINER,
    Apart,
    InFolder,
    Landing,
    Notice,
    RunEvent,
    RunState,
    failures,
)
from gungnir_loop.ledger.store import Event, Ledger, Stream, rejecting, require
from gungnir_loop.ledger.streaks import Streak
from gungnir_loop.results import (
    Attempt,
    Cause,
    End,
    Exam,
    Outcome,
    StopCondition,
    Usage,
    Verdict,
    total_of,
)
from gungnir_loop.routing import MAX_MODE_TRANSITIONS_PER_TURN, Mode
from gungnir_loop.stored import from_stored

_ALL_PASSED = (Outcome.PROVEN, Outcome.UNBROKEN)
_QUIET_IN_FORMAT_1 = "no sign of life for the quiet limit"
_TOOL_SECONDS_AFTER_A_KILL = 10
_NO_SIGN_OF_LIFE = (
    RunEvent.GATHERED,
    RunEvent.PRICED,
    RunEvent.RECHECKED,
    RunEvent.WARNING,
    RunEvent.LIMITS,
)


def run_stream(ledger: Ledger, session: str) -> Stream[RunState]:
    return Stream(ledger, session, fold, RunState(session=session)).catch_up()


def fold(state: RunState, event: Event) -> RunState:
    with rejecting(event):
        require(event.type in _RULES, "its type is unknown")
        require(
            state.contract is not None or event.type == RunEvent.LOCKED, "no contract is locked"
        )
        seconds = event.data.get("elapsed", state.usage.seconds)
        require(seconds >= state.usage.seconds, "the clock goes backwards")
        state = state._replace(
            usage=attrs.evolve(state.usage, seconds=seconds), started=state.started or event.time
        )
        return _RULES[event.type](_seen(state, event), event.data)


def _seen(state: RunState, event: Event) -> RunState:
    if event.type in _NO_SIGN_OF_LIFE:
        return state
    calls_follow = event.type == RunEvent.REPLY and "answer" not in event.data
    until = event.time + _TOOL_SECONDS_AFTER_A_KILL * calls_follow
    return state._replace(last_seen=event.time, may_write_until=until)


def _afresh(state: RunState) -> RunState:
    """A new attempt has its refusals and notices again. Steps, tokens and time never return."""
    return state._replace(
        refusals=0,
        counted_refusals=0,
        fewest_failures=None,
        questioned=frozenset(),
        idle_since_refusal=False,
        reviewing=False,
        reviewed=False,
        blanks=0,
        streaks={},
    )


def _locked(state: RunState, data: Any) -> RunState:
    if state.contract is not None:
        state = _next_turn(state)
    state = _with_old_state(state, data)._replace(
        is_racing=data.get("racing", False),
        workspace=data["workspace"],
        task=state.task or data.get("task", ""),
        message=data.get("task", ""),
        then=tuple(data.get("then", state.then)),
        is_check=data.get("is_check", False),
        awaits_message=data.get("ahead", False),
    )
    return _view(state, data["view"]) if "view" in data else state


def _with_old_state(state: RunState, data: Any) -> RunState:
    lock = from_stored(data["seal"], Lock) if data["seal"] else None
    apart, in_folder = {}, None
    if (unlanded := state.unlanded) and lock and lock.snapshot:
        apart = {1: unlanded._replace(lock=lock)}
        landed = state.in_folder.stretches if state.in_folder else ()
        in_folder = InFolder(1, lock.snapshot, unlanded.base, landed)
    return _afresh(state)._replace(
        apart=apart,
        in_folder=in_folder,
        contract=Contract.from_json(data["contract"]),
        lock=lock,
        verdicts=(),
        earlier_verdicts=(),
        outputs=frozenset(data.get("outputs", ())),
        snapshot=None,
        stretch_start=lock.snapshot if lock else None,
        user_edits=frozenset(),
        exam=None,
        old_state_turn=state.turn.number,
        attempt=1,
        shelved={},
    )


def _next_stretch(state: RunState, left: str | None, start: str | None) -> RunState:
    ended = [each._replace(end=left) for each in state.stretches[len(state.earlier_stretches) :]]
    worked = [each for each in ended if each.end != each.start]
    return state._replace(
        earlier_stretches=(*state.earlier_stretches, *worked), stretch_start=start
    )


def _next_turn(state: RunState) -> RunState:
    if state.end is not None and state.end.outcome not in (Outcome.CANCELLED, Outcome.ERROR):
        state = _afresh(state)
    left = state.left_at or state.snapshot or state.stretch_start
    earlier = state.earlier_turns if state.awaits_message else (*state.earlier_turns, state.turn)
    return _next_stretch(state, left, left)._replace(
        earlier_turns=earlier,
        awaits_message=False,
        accepted=None,
        answer="",
        claim=None,
        judged=False,
        snapshot_is_final=False,
        end=None,
    )


def _asked(state: RunState, data: Any) -> RunState:
    require("seal" not in data or state.is_settled, "the last turn's work is not proven")
    state = _next_turn(state)._replace(message=data["message"])
    if "contract" in data:
        state = state._replace(contract=Contract.from_json(data["contract"]))
    # The warnings were about the former old state.
    return _with_old_state(state, data)._replace(warnings=()) if "seal" in data else state


def _with_lock(state: RunState, lock: Lock) -> RunState:
    contract = state.terms
    if state.lock is None or lock.snapshot != state.lock.snapshot:
        # Only a suite can be measured on the old state. Another check would count the work in.
        checks = (
            attrs.evolve(each, baseline=None) if each.kind == TESTS else each
            for each in contract.checks
        )
        contract = attrs.evolve(contract, checks=tuple(checks))
    return state._replace(contract=contract, lock=lock)


def _handed_back(state: RunState, data: Any) -> RunState:
    state = _with_lock(state, from_stored(data["seal"], Lock))
    state = state._replace(user_edits=state.user_edits.union(data["doubtful"]))
    return _next_stretch(state, data["left"], data["snapshot"])._replace(
        snapshot=data["snapshot"],
        snapshot_is_final=True,
    )


def _rechecked(state: RunState, data: Any) -> RunState:
    passes = Outcome(data["outcome"]) in _ALL_PASSED
    had_passed = state.end is not None and state.end.outcome in _ALL_PASSED
    return state._replace(accepted=data["reason"]) if passes and not had_passed else state


def _with_outputs(state: RunState, data: Any) -> RunState:
    return state._replace(outputs=state.outputs.union(data.get("outputs", ())))


def _measured(state: RunState, data: Any) -> RunState:
    require(state.terms.checks[data["check"]].baseline is None, "that check has its baseline")
    contract = state.terms.with_baseline(data["check"], data["baseline"])
    return _with_outputs(state, data)._replace(contract=contract)


def _limits(state: RunState, data: Any) -> RunState:
    limits = attrs.evolve(state.terms.limits, **data["limits"])
    lists: Any = {
        key: tuple(data[key]) for key in ("poll", "allow_running", *Grants._fields) if key in data
    }
    return state._replace(
        contract=attrs.evolve(state.terms, limits=limits, **lists),
        then=tuple(data.get("then", state.then)),
    )


def _turn(state: RunState, data: Any) -> RunState:
    # The same number again is a turn whose start the host lost in a crash.
    require(data["turn"] >= state.position[0], "the position goes backwards")
    if state.end is not None and state.end.outcome not in (Outcome.CANCELLED, Outcome.ERROR):
        state = _afresh(state)
    return state._replace(
        position=(data["turn"], 0),
        switches=0,
        claim=None,
        judged=False,
        reviewing=False,
        end=None,
        accepted=None,
        awaits_message=False,
        snapshot_is_final=False,
        not_landed=None,
        shelved={number: each for number, each in state.shelved.items() if number != state.attempt},
    )


def _moved(state: RunState, data: Any) -> RunState:
    position = (data["turn"], data["step"])
    require(position >= state.position, "the position goes backwards")
    same_turn = position[0] == state.position[0]
    return state._replace(position=position, switches=state.switches if same_turn else 0)


def _transition(state: RunState, data: Any) -> RunState:
    state = _moved(state, data)
    require(data["from"] == state.mode, f"the mode is {state.mode}, not {data['from']}")
    require(data["to"] != state.mode, "it changes nothing")
    switches = state.switches + (state.mode is not None)
    require(switches <= MAX_MODE_TRANSITIONS_PER_TURN, "the turn's switches are spent")
    return state._replace(mode=Mode(data["to"]), switches=switches)


def _mode_held(state: RunState, data: Any) -> RunState:
    require(state.mode is not None, "no transition came before it")
    require(data["mode"] == state.mode, f"the mode is {state.mode}, not {data['mode']}")
    return _moved(state, data)


def _request(state: RunState, data: Any) -> RunState:
    usage = attrs.evolve(state.usage, steps=state.usage.steps + 1)
    if data["subagent"]:
        return state._replace(usage=usage)
    return state._replace(usage=usage, claim=None, judged=False, end=None)


def _reply(state: RunState, data: Any) -> RunState:
    require(min(data["input_tokens"], data["output_tokens"]) >= 0, "a count is negative")
    usage = attrs.evolve(
        state.usage,
        input_tokens=state.usage.input_tokens + data["input_tokens"],
        output_tokens=state.usage.output_tokens + data["output_tokens"],
        cached_tokens=state.usage.cached_tokens + data.get("cached_tokens", 0),
        estimated=state.usage.estimated or data.get("estimated", False),
    )
    return _priced(state._replace(usage=usage, answer=data.get("answer", state.answer)), data)


def _priced(state: RunState, data: Any) -> RunState:
    if "dollars" not in data:
        return state
    charge = Usage(dollars=data["dollars"], priced_tokens=data["priced_tokens"])
    return state._replace(usage=state.usage.plus(charge))


def _with_streak(state: RunState, agent: str, streak: Streak) -> RunState:
    return state._replace(streaks={**state.streaks, agent: streak})


def _calls(state: RunState, data: Any) -> RunState:
    agent = data["agent"]
    streak = state.streak(agent).after_calls(data["prints"], state.terms.limits.stall_stop)
    state = _with_streak(state, agent, streak)._replace(claim=None, judged=False)
    return _worked(state, data)


def _worked(state: RunState, data: Any) -> RunState:
    return state._replace(idle_since_refusal=False, idle_rounds=0) if data.get("work") else state


def _waiting(state: RunState, data: Any) -> RunState:
    return state._replace(idle_rounds=state.idle_rounds + bool(data.get("goal_round")))


def _looked(state: RunState, data: Any) -> RunState:
    return _with_streak(state, data["agent"], state.streak(data["agent"]).after_look(data["state"]))


def _notice(state: RunState, data: Any) -> RunState:
    match Notice(data["kind"]):
        case Notice.REFUSAL:
            require(state.judged, "no claim was judged")
            failing = failures(state.verdicts)
            return state._replace(
                refusals=state.refusals + 1,
                counted_refusals=state.counted_refusals + (not state.has_progressed),
                fewest_failures=min(failing, state.fewest_failures or failing),
                idle_since_refusal=True,
                claim=None,
            )
        case Notice.QUESTION:
            asked = {verdict.name for verdict in state.verdicts if verdict.question}
            return state._replace(questioned=state.questioned | asked, claim=None)
        case Notice.REVIEW:
            return state._replace(reviewing=True, reviewed=True, claim=None)
        case Notice.BLANK:
            return state._replace(blanks=state.blanks + 1)
        case Notice.JOB:
            return state._replace(reported_jobs=state.reported_jobs | set(data["jobs"]))
        case Notice.STALL:
            agent = data["agent"]
            return _with_streak(state, agent, state.streak(agent)._replace(warned=True))
        case Notice.BAD_REPLY:
            return state


def _warning(state: RunState, data: Any) -> RunState:
    return state._replace(warnings=tuple(dict.fromkeys([*state.warnings, data["text"]])))


def _claim(state: RunState, data: Any) -> RunState:
    require(data["kind"] in ("answer", "goal"), "its kind is unknown")
    return _worked(state, data)._replace(
        claim=data["kind"], judged=False, reviewing=False, blanks=0
    )


def _verdicts(state: RunState, data: Any) -> RunState:
    require(state.claim is not None and not state.judged, "no claim awaits them")
    verdicts = from_stored(data["verdicts"], tuple[Verdict, ...])
    state = _with_outputs(state, data)
    return state._replace(
        judged=True,
        verdicts=verdicts,
        earlier_verdicts=state.verdicts,
        snapshot=data.get("snapshot") or state.snapshot,
    )


def _ended(state: RunState, data: Any) -> RunState:
    end = End(Outcome(data["outcome"]), StopCondition(data["stop_condition"]), data["reason"])
    needed = state.terms.verdict_names
    if end.outcome in _ALL_PASSED:
        passed = [verdict.name for verdict in state.verdicts if verdict.status is Status.PASS]
        fresh = state.claim == "answer" and state.judged
        needed = [*needed, *(verdict.name for verdict in state.verdicts if verdict.kind == EXAM)]
        require(fresh and bool(needed) and passed == needed, "not every check has a fresh pass")
    end = end.because(_cause(data))
    if end.outcome is Outcome.COMPLETED and needed:
        is_question = end.cause is Cause.QUESTION and state.changed_nothing
        require(is_question, "there were checks to run")
    return state._replace(end=end)


def _cause(data: Any) -> Cause | None:
    if "cause" in data:
        return Cause(data["cause"]) if data["cause"] else None
    return Cause.QUIET if data["reason"].startswith(_QUIET_IN_FORMAT_1) else None


def _session(state: RunState, data: Any) -> RunState:
    """Each session numbers its own turns."""
    position = state.position if data["session"] == state.session else (0, 0)
    return state._replace(session=data["session"], model=data["model"], position=position)


def _final_snapshot(state: RunState, data: Any) -> RunState:
    return state._replace(snapshot=data["snapshot"], snapshot_is_final=True)


def _user_edits(state: RunState, data: Any) -> RunState:
    return state._replace(user_edits=state.user_edits.union(data["paths"]))


def _attempt(state: RunState, data: Any) -> RunState:
    """Leaves this attempt for a new one, or for an earlier one that is taken up as it was left."""
    number = data["number"]
    is_over = state.end is not None or data.get("apart", False)
    require(is_over and state.snapshot_is_final, "the last attempt is not saved")
    require(state.restoring_from is None, "the last restore is unfinished")
    shelved = {each.number: attrs.evolve(each, kept=False) for each in state.attempts}
    require(number != state.attempt and 0 < number <= len(shelved) + 1, "it has no such number")
    assert state.lock is not None
    taken = shelved.get(number) or Attempt(
        number=number, session=None, model=data["model"], snapshot=state.lock.snapshot
    )
    restoring_from = state.snapshot
    if data.get("apart"):
        state = _turned_to(state, number)
        restoring_from = None
    return _taking_up(state, taken)._replace(shelved=shelved, restoring_from=restoring_from)


def _taking_up(state: RunState, taken: Attempt) -> RunState:
    end = None
    if taken.outcome and taken.stop_condition:
        end = End(taken.outcome, taken.stop_condition, taken.reason).because(taken.cause)
    return _afresh(state)._replace(
        attempt=taken.number,
        session=taken.session,
        model=taken.model,
        answer=taken.answer,
        verdicts=taken.checks,
        earlier_verdicts=(),
        snapshot=taken.snapshot,
        accepted=None,
        end=end,
        mode=None,
        position=(0, 0),
        claim=None,
        judged=False,
        idle_rounds=0,
        reported_jobs=frozenset(),
    )


def _gathered(state: RunState, data: Any) -> RunState:
    sessions = from_stored(data["sessions"], dict[str, Attempt])
    counted = total_of(each.usage for name, each in state.beside.items() if name in sessions)
    usage = state.usage.plus(total_of(each.usage for each in sessions.values())).less(counted)
    attempts = {each.number: each for each in sessions.values() if each.number != EXAMINER}
    seconds = max([state.usage.seconds, *(each.usage.seconds for each in attempts.values())])
    require(state.is_racing or not (attempts or "kept" in data), "no attempts are at work")
    state = state._replace(
        usage=attrs.evolve(usage, seconds=seconds),
        beside={**state.beside, **sessions},
        exam=from_stored(data["exam"], Exam) if data["exam"] else None,
        shelved={**state.shelved, **attempts},
    )
    return _kept(state, data["kept"]) if "kept" in data else state


def _kept(state: RunState, data: Any) -> RunState:
    """One of the attempts that started together becomes the run's own."""
    kept, start, in_folder = state.shelved[data["number"]], state.unlanded, state.in_folder
    assert start and in_folder
    is_passed = kept.stop_condition is StopCondition.PASS
    is_judged = is_passed or kept.cause is Cause.OPEN
    return _taking_up(state, kept)._replace(
        is_racing=False,
        contract=attrs.evolve(state.terms, checks=from_stored(data["checks"], tuple[Check, ...])),
        outputs=frozenset(data["outputs"]),
        warnings=tuple(dict.fromkeys([*state.warnings, *data["warnings"]])),
        claim="answer" if is_judged else None,
        judged=is_judged,
        snapshot_is_final=False,
        apart=dict.fromkeys(state.shelved, start)
        | {kept.number: start._replace(view=data["view"])},
        in_folder=in_folder._replace(attempt=kept.number),
    )


def _turned_to(state: RunState, number: int) -> RunState:
    """No file changes. The work that the folder holds makes way when this attempt's lands."""
    lock, in_folder, apart = state.lock, state.in_folder, dict(state.apart)
    assert lock and lock.snapshot and state.snapshot
    head = state.unlanded.head if state.unlanded else None
    if state.unlanded is None:
        in_folder = InFolder(state.attempt, lock.snapshot, state.snapshot, state.stretches)
    landed = in_folder.stretches if in_folder else ()
    state = state._replace(in_folder=in_folder, earlier_stretches=landed, not_landed=None)
    if in_folder and in_folder.attempt == number and number not in apart:
        lock = lock._replace(snapshot=in_folder.old)
        state = state._replace(stretch_start=in_folder.work)
    else:
        own = apart.setdefault(number, Apart(None, str(lock.snapshot), lock, head))
        lock, state = own.lock, state._replace(stretch_start=own.base)
    return _with_lock(state, lock)._replace(apart=apart)


def _view(state: RunState, data: Any) -> RunState:
    lock, apart = state.lock, state.unlanded
    require(lock is not None and lock.snapshot is not None, "there is no snapshot to show")
    assert lock and lock.snapshot
    if apart is None:
        base = data["base"]
        state = _next_stretch(state, state.left_at or state.stretch_start, base)
        in_folder = InFolder(state.attempt, lock.snapshot, base, state.earlier_stretches)
        state, apart = state._replace(in_folder=in_folder), Apart(None, base, lock)
    apart = apart._replace(view=data["name"], head=apart.head or data.get("head"))
    commit = state.commit if data["branch"] == state.branch else None
    return state._replace(
        apart={**state.apart, state.attempt: apart}, branch=data["branch"], commit=commit
    )


def _landing(state: RunState, data: Any) -> RunState:
    ignored = tuple(data["ignored"]) if data["ignored"] else None
    landing = Landing(state.turn.number, ignored, data["moves"])
    files = tuple(data["files"]) if "files" in data else None
    return state._replace(landings=(*state.landings, landing), half_landed=files, not_landed=None)


def _landed(state: RunState, data: Any) -> RunState:
    """From here on the stretches tell what was done to the user's folder."""
    own, other, lock = state.unlanded, state.in_folder, state.lock
    require(own is not None and state.snapshot_is_final, "no saved work awaits landing")
    assert own and lock
    apart = {number: each for number, each in state.apart.items() if number != state.attempt}
    if other and other.attempt != state.attempt:
        made_way = Apart(None, other.old, lock._replace(snapshot=other.old))
        apart[other.attempt] = apart.get(other.attempt, made_way)._replace(base=other.old)
    if (data["before"], data["after"]) != (own.base, state.snapshot):
        landed = other.stretches if other else ()
        state = state._replace(earlier_stretches=landed, stretch_start=data["before"])
    if data["seal"]:
        state = _with_lock(state, from_stored(data["seal"], Lock))
    return state._replace(
        apart=apart, in_folder=None, snapshot=data["after"], half_landed=None, not_landed=None
    )


def _not_landed(state: RunState, data: Any) -> RunState:
    return state._replace(not_landed=data["reason"])


def _committed(state: RunState, data: Any) -> RunState:
    return state._replace(commit=(data["parent"], data["commit"]), not_landed=None)


def _restored(state: RunState, data: Any) -> RunState:
    require(state.restoring_from is not None, "nothing was to be restored")
    return _user_edits(state, data)._replace(restoring_from=None, snapshot=data["snapshot"])


_RULES: Mapping[str, Callable[[RunState, Any], RunState]] = {
    RunEvent.LOCKED: _locked,
    RunEvent.MEASURED: _measured,
    RunEvent.LIMITS: _limits,
    RunEvent.TURN: _turn,
    RunEvent.TRANSITION: _transition,
    RunEvent.STATE: _mode_held,
    RunEvent.REQUEST: _request,
    RunEvent.REPLY: _reply,
    RunEvent.PRICED: _priced,
    RunEvent.GATHERED: _gathered,
    RunEvent.CALLS: _calls,
    RunEvent.LOOKED: _looked,
    RunEvent.WAITING: _waiting,
    RunEvent.NOTICE: _notice,
    RunEvent.CLAIM: _claim,
    RunEvent.VERDICTS: _verdicts,
    RunEvent.WARNING: _warning,
    RunEvent.ENDED: _ended,
    RunEvent.SESSION: _session,
    RunEvent.SNAPSHOT: _final_snapshot,
    RunEvent.USER_EDITS: _user_edits,
    RunEvent.ATTEMPT: _attempt,
    RunEvent.RESTORED: _restored,
    RunEvent.HANDED_BACK: _handed_back,
    RunEvent.ASKED: _asked,
    RunEvent.RECHECKED: _rechecked,
    RunEvent.VIEW: _view,
    RunEvent.LANDING: _landing,
    RunEvent.LANDED: _landed,
    RunEvent.NOT_LANDED: _not_landed,
    RunEvent.COMMITTED: _committed,
}
