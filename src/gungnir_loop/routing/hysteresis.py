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


class Gear(NamedTuple):
    """Where routing stands within a turn. `mode` is None before a session's first selection."""

    mode: Mode | None
    switches: int = 0
    announced: bool = False


def shift(gear: Gear, wanted: Choice, turn: int, step: int) -> tuple[Gear, list[LoopEvent]]:
    def state(mode: Mode | None, rule: str) -> LoopEvent:
        return LoopEvent(STATE, {"mode": mode, "turn": turn, "step": step, "rule": rule})

    if wanted.mode == gear.mode:
        events = [] if gear.announced else [state(*wanted)]
        return Gear(gear.mode, gear.switches, announced=True), events
    if gear.switches >= MAX_MODE_TRANSITIONS_PER_TURN:
        return gear, [state(gear.mode, HOLD_RULE)]
    change = {"from": gear.mode, "to": wanted.mode, "turn": turn, "step": step, "rule": wanted.rule}
    switches = gear.switches + (gear.mode is not None)
    return Gear(wanted.mode, switches, True), [LoopEvent(TRANSITION, change), state(*wanted)]
