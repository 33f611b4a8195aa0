"""Staged plans: contracts in sequence, for work that outlasts one conversation."""

from gungnir_loop.plans.state.fold import load, load_all
from gungnir_loop.plans.state.plan_state import PlanState, StageStatus

__all__ = ["PlanState", "StageStatus", "load", "load_all"]
