"""What the guards tell the model. It is about the task, and never poses as the user."""

from collections.abc import Sequence

from gungnir_loop.gate.feedback import SENDER
from gungnir_loop.ledger.streaks import Cycle
from gungnir_loop.text import one_line

BLANK = f"{SENDER} Your reply had no visible text. Carry on, or give your final answer."


def jobs_still_running(jobs: Sequence[tuple[str, str]]) -> str:
    listed = "; ".join(f"{job} ({one_line(command, 80)})" for job, command in jobs)
    return (
        f"{SENDER} Still running: {listed}. Wait for it with job_output, or stop it with job_kill."
    )


def stall(cycle: Cycle) -> str:
    return (
        f"{SENDER} You have made {repeated(cycle)}, with the same results and no change to any "
        "file. Try another approach, or stop and say what is in the way."
    )


def repeated(cycle: Cycle) -> str:
    calls = "call" if cycle.period == 1 else f"{cycle.period} calls"
    return f"the same {calls} {cycle.rounds} times"


def stopped(reason: str) -> str:
    return f"{SENDER} The run was stopped, unproven: {reason}"
