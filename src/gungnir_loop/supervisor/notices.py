"""What the guards tell the model. It is about the task, and never poses as the user."""

from collections.abc import Sequence
from pathlib import Path

from gungnir_loop.checks import Status
from gungnir_loop.judge.feedback import SENDER, evidence
from gungnir_loop.ledger.streaks import Cycle
from gungnir_loop.results import Attempt, End
from gungnir_loop.text import counted, one_line

BLANK = f"{SENDER} Your reply had no visible text. Carry on, or give your final answer."
MASK_WRITTEN = (
    "[secret:…] stands for a value that is hidden from you, and is not what the file holds. "
    "Nothing was run. Leave that value as it is and edit around it, or use its variable"
)
OF_A_PROCESS = "leads into another process, which is closed to this work. Go on without it"
CLOSED = "holds the user's credentials, which are closed to this work. Go on without it"
MAX_CHARS_ON_ATTEMPTS = 950


def jobs_still_running(jobs: Sequence[tuple[str, str]]) -> str:
    """Return the notice that tells the model to wait for or stop its running jobs."""
    listed = "; ".join(f"{job} ({one_line(command, 80)})" for job, command in jobs)
    return (
        f"{SENDER} Still running: {listed}. Wait for it with job_output, or stop it with job_kill."
    )


def unfinished(todos: Sequence[str]) -> str:
    """Write the warning, for the user alone, that the model left its todo list unfinished."""
    listed = "; ".join(one_line(todo, 80) for todo in todos)
    return f"the model left its own todo list unfinished: {one_line(listed, 400)}"


def stall(cycle: Cycle) -> str:
    return (
        f"{SENDER} You have made {repeated(cycle)}, with the same results and no change to any "
        "file. Try another approach, or stop and say what is in the way."
    )


def repeated(cycle: Cycle) -> str:
    calls = "call" if cycle.period == 1 else f"{cycle.period} calls"
    return f"the same {calls} {cycle.rounds} times"


def earlier_attempts(attempts: Sequence[Attempt]) -> str:
    """Tell the model the facts of the failed attempts, newest first.

    A model's own account would lead the next one the same way.
    """
    lines = [
        f"{counted(len(attempts), 'earlier attempt')} at this task failed, and the changes were "
        "taken back. Take a fresh look."
    ]
    for attempt in reversed(attempts):
        failed = [verdict for verdict in attempt.checks if verdict.status is Status.FAIL]
        facts = "; ".join(f"{verdict.name}: {verdict.summary}" for verdict in failed)
        lines.append(f"Attempt {attempt.number}: {one_line(facts or attempt.reason, 300)}")
        if failed and attempt is attempts[-1]:
            lines.append(evidence(failed[0], 300))
    return "\n".join(filter(None, lines))[:MAX_CHARS_ON_ATTEMPTS]


def stopped(end: End) -> str:
    if end.needs_review:
        return f"{SENDER} Your work is kept, and waits for the user's review: {end.reason}"
    return f"{SENDER} The run was stopped; {end.label}: {end.reason}"


def in_the_copy(path: Path) -> str:
    return f"is in the user's own folder. You work in a copy of it, where that is {path}"
