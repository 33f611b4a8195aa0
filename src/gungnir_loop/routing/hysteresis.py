"""The switch budget of one turn, and the events that a selection gives rise to."""

from typing import Any, NamedTuple

from gungnir_loop.routing.router import Choice, Mode

MAX_MODE_TRANSITIONS_PER_TURN = 4
HOLD_RULE = "hysteresis-hold"
TRANSITION = "gungnir-loop/transition"
STATE = "gungnir-loop/state"


class LoopEvent(NamedTuple):
    name: str
    payload: dict[str, Any]


class RoutingState(NamedTuple):
    """Where routing stands within a turn. `mode` is None before a session's first selection."""

    mode: Mode | None
    switches: int = 0
    announced: bool = False


def select_mode(
    routing: RoutingState, wanted: Choice, turn: int, step: int
) -> tuple[RoutingState, list[LoopEvent]]:
    """Move to the wanted mode if the turn's budget of switches allows, and list the events."""

    def state(mode: Mode | None, rule: str) -> LoopEvent:
        return LoopEvent(STATE, {"mode": mode, "turn": turn, "step": step, "rule": rule})

    if wanted.mode == routing.mode:
        events = [] if routing.announced else [state(*wanted)]
        return RoutingState(routing.mode, routing.switches, announced=True), events
    if routing.switches >= MAX_MODE_TRANSITIONS_PER_TURN:
        return routing, [state(routing.mode, HOLD_RULE)]
    change = {
        "from": routing.mode,
        "to": wanted.mode,
        "turn": turn,
        "step": step,
        "rule": wanted.rule,
    }
    switches = routing.switches if routing.mode is None else routing.switches + 1
    return RoutingState(wanted.mode, switches, True), [
        LoopEvent(TRANSITION, change),
        state(*wanted),
    ]
