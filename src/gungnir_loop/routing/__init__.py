"""Choosing FAST, EXECUTE or VERIFY at each step boundary. Pure: no I/O and no stored state."""

from gungnir_loop.routing.hysteresis import MAX_MODE_TRANSITIONS_PER_TURN
from gungnir_loop.routing.router import Mode, RouterInputs, route
from gungnir_loop.routing.strategy import Boundary, Strategy

__all__ = ["MAX_MODE_TRANSITIONS_PER_TURN", "Boundary", "Mode", "RouterInputs", "Strategy", "route"]
