"""The routing table."""

from enum import StrEnum
from typing import NamedTuple


class Mode(StrEnum):
    FAST = "FAST"
    EXECUTE = "EXECUTE"
    VERIFY = "VERIFY"


class RouterInputs(NamedTuple):
    has_active_spec: bool = False
    has_committed_action: bool = False
    claim_recorded_this_round: bool = False
    machine_verifiable_outstanding: bool = False


class Choice(NamedTuple):
    mode: Mode
    rule: str


def route(inputs: RouterInputs) -> Choice:
    """Choose the mode for the next step. The first rule that matches wins."""
    contract_active, work_open, claimed, checks_outstanding = inputs
    if work_open and claimed and checks_outstanding:
        return Choice(Mode.VERIFY, "verify-machine-verifiable")
    if work_open and not claimed:
        return Choice(Mode.EXECUTE, "execute-action")
    if contract_active:
        return Choice(Mode.EXECUTE, "execute-goal-work")
    return Choice(Mode.FAST, "fast-no-goal-work")
