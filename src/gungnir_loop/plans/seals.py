"""The state of the workspace that a stage's changes are measured against, over all its tries."""

import json
import re
from pathlib import PurePosixPath

import attrs

from gungnir_loop.plans.folder import DRAFTS, PLAN_FILE, Folder
from gungnir_loop.plans.plan import Plan
from gungnir_loop.plans.state import PlanState
from gungnir_loop.prove.contract import Check, Contract
from gungnir_loop.prove.patterns import Bounds
from gungnir_loop.prove.state import Seal
from gungnir_loop.prove.workspace import Workspace, digest_of

CHECKPOINTS = "checkpoint-*.md"
SESSION_STATE = "session-state.md"
NEXT_ACTIONS = "next-actions.md"
RISK_LEDGER = "risk-ledger.md"
RESUME_PROMPT = "resume-prompt.md"
ATTESTATION = "attestation.json"
REJECTED_PLAN = "plan.rejected.toml"
_NOT_WORK = (
    *(PLAN_FILE, REJECTED_PLAN, DRAFTS, CHECKPOINTS),
    *(SESSION_STATE, NEXT_ACTIONS, RISK_LEDGER, RESUME_PROMPT, ATTESTATION),
)


def exactly(path: str) -> str:
    """The pattern for this one path."""
    return "/" + re.sub(r"[\[\]*?]", r"\\\g<0>", str(PurePosixPath(path)))


def seal_for(state: PlanState, contract: Contract, folder: Folder) -> Seal:
    """Blocks. What was forbidden when unproven work began is still held to its state of then."""
    earlier = state.sealed
    if earlier is not None:
        rules = dict(earlier.seal.ignore_rules)
    else:
        surveyed = Workspace(folder.workspace)
        surveyed.survey()
        rules = surveyed.ignore_rules
    for prefix, pattern in _ours(state.plan, folder):
        if pattern not in rules.get(prefix, "").splitlines():
            rules[prefix] = f"{rules.get(prefix, '')}\n{pattern}"
    forbids = Bounds(contract).forbids
    forbade = Bounds(earlier.bounds).forbids if earlier else lambda _: False
    workspace = Workspace(folder.workspace, rules, needs_content=forbids)
    fresh = workspace.look(only=lambda path: forbids(path) and not forbade(path))
    reports = _reports(state.plan)
    held = earlier.seal.files if earlier else {}
    kept = {path: held[path] for path in held if forbids(path) and path not in reports}
    return Seal(rules, {**fresh, **kept})


def _ours(plan: Plan, folder: Folder) -> list[tuple[str, str]]:
    """Files that we or any stage's checks write. No decision is ever read from them."""
    ours = [(folder.prefix, f"/{name}") for name in _NOT_WORK]
    for report in sorted(_reports(plan)):
        prefix, slash, name = report.rpartition("/")
        ours.append((prefix + slash, exactly(name)))
    return ours


def _reports(plan: Plan) -> set[str]:
    checks = [check for stage in plan.stages for check in stage.contract.checks]
    return {str(PurePosixPath(c.settings["junit"])) for c in checks if "junit" in c.settings}


def baseline_key(check: Check) -> str:
    """A longer timeout makes no new check, so it must not lead to a new count of the tests."""
    settings = {key: value for key, value in check.settings.items() if key != "timeout"}
    return digest_of(json.dumps([check.kind, settings], sort_keys=True))


def with_baseline(state: PlanState, check: Check) -> Check:
    return attrs.evolve(check, baseline=state.baselines.get(baseline_key(check)))
