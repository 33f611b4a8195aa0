"""`gungnir_loop.accept`: accept what needs review, and pass a plan's stage that waited for it."""

import os
from collections.abc import Mapping
from pathlib import Path

from gungnir_loop.commands.accept import Accepted, accept_items, require_person
from gungnir_loop.contract.options import StrPath
from gungnir_loop.home import default_home
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.plans import decisions, load_all
from gungnir_loop.plans.model.folder import Folder
from gungnir_loop.plans.open_plan import check_kinds, open_plan
from gungnir_loop.plans.state.plan_state import Review


def accept(
    run: str | None = None, *, cwd: StrPath | None = None, env: Mapping[str, str] | None = None
) -> Accepted:
    """Accept what `run`, or the newest run or check in `cwd`, has listed for review.

    Raise `UsageError` if nothing waits, the work has failed, or its files have changed since.
    """
    env = os.environ if env is None else env
    accepted = accept_items(run, Path(cwd or "."), env)
    pass_waiting_stages(accepted.session, env)
    return accepted


def pass_waiting_stages(session: str, env: Mapping[str, str]) -> list[str]:
    """Pass each stage that waited only for this session's items. Return the ids of their plans."""
    home, passed = default_home(env), []
    with Ledger(home, env) as ledger:
        plans = load_all(ledger)
    for state in plans:
        if stage := decisions.stage_accepted_with(state, session):
            folder = Folder(Path(state.workspace), state.id)
            review = Review(passed=True, reviewer=require_person(env), stage=stage)
            with open_plan(folder, home, check_kinds(env)) as opened:
                decisions.review_work(opened, review)
                opened.write_files()
            passed.append(state.id)
    return passed
