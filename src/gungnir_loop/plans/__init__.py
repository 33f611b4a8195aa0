"""Staged plans: contracts in sequence, for work that outlasts one conversation.

`model/` reads the plan file, `state/` folds what has happened, and `pages/` writes it out for
people. `runner` takes each stage through a run of its own.
"""

from gungnir_loop.plans.state.fold import load, load_all
from gungnir_loop.plans.state.plan_state import PlanState, StageStatus

__all__ = ["PlanState", "StageStatus", "load", "load_all"]
