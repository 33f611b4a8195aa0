"""Judging a view again, in a process of its own that sees the view as the workspace."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gungnir_loop.errors import GungnirError
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.results import Cause, End, Exam, Outcome, StopCondition, Verdict
from gungnir_loop.stored import from_stored, to_stored
from gungnir_loop.text import one_line
from gungnir_loop.workspace.views.work import WorkView

_POLL_SECONDS = 0.1


def judge_view(
    view: WorkView, state: RunState, env: Mapping[str, str], is_cancelled: Callable[[], bool]
) -> End:
    """Under the contract and the lock of `state`. Blocks."""
    found = _asking(view, view.home, state, {}, env, is_cancelled)
    if found is None:
        return _undecided("it was cancelled" if is_cancelled() else "the judge broke")
    outcome, stop_condition, reason, cause = found
    return End(Outcome(outcome), StopCondition(stop_condition), reason, cause and Cause(cause))


def examine_view(
    view: WorkView | None,
    home: Path,
    state: RunState,
    exams: Sequence[Exam],
    env: Mapping[str, str],
    is_cancelled: Callable[[], bool],
) -> list[Verdict]:
    """One for each exam, or none at all. Without its view the work has the folder's packages."""
    about = {"exams": to_stored(exams), "snapshot": state.work.snapshot}
    return from_stored(_asking(view, home, state, about, env, is_cancelled) or [], list[Verdict])


def _asking(
    view: WorkView | None,
    home: Path,
    state: RunState,
    about: Mapping[str, Any],
    env: Mapping[str, str],
    is_cancelled: Callable[[], bool],
) -> Any:
    """None if no answer came."""
    asked = {
        **about,
        "home": str(home),
        "contract": state.terms.to_json(),
        "lock": to_stored(state.lock),
        "outputs": sorted(state.outputs),
        "answer": state.answer,
        "exam": to_stored(state.attempts.exam),
    }
    with tempfile.TemporaryDirectory(prefix="gungnir-") as scratch:
        file = Path(scratch, "judging.json")
        file.write_text(json.dumps(asked))
        # Isolated, since a PYTHONPATH may name the workspace, whose code must not run unconfined.
        command = [
            *(view.entrance() if view else ()),
            sys.executable,
            "-E",
            "-P",
            "-m",
            __name__,
            str(file),
        ]
        cwd, env = (view.path, view.variables(env)) if view else (Path(state.workspace), env)
        with subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=2
        ) as judge:
            while judge.poll() is None:
                try:
                    judge.wait(_POLL_SECONDS)
                except subprocess.TimeoutExpired:
                    if is_cancelled():
                        judge.kill()
        return json.loads(file.read_bytes()) if judge.returncode == 0 else None


def _undecided(reason: str) -> End:
    return End(Outcome.UNPROVEN, StopCondition.BLOCKED, reason)


async def _judged(asked: Mapping[str, Any]) -> Any:
    from gungnir_loop.commands.local_judge import local_judge
    from gungnir_loop.contract.model import Contract
    from gungnir_loop.judge.claim import judge_claim
    from gungnir_loop.judge.lock import Lock
    from gungnir_loop.judge.outcome import outcome_of
    from gungnir_loop.place import Place
    from gungnir_loop.plugins import Plugins

    env = dict(os.environ)
    try:
        session = local_judge(
            Contract.from_json(asked["contract"]),
            from_stored(asked["lock"], Lock),
            Place(Path.cwd(), Path(asked["home"]), env),
            Plugins(env, with_driver=False).check_kinds(),
            after_the_work=True,
            outputs=asked["outputs"],
        )
        if "exams" in asked:
            session = await session.with_baselines()
            exams = from_stored(asked["exams"], list[Exam])
            return to_stored([await session.examine(each, asked["snapshot"]) for each in exams])
        exam = from_stored(asked["exam"], Exam) if asked["exam"] else None
        return outcome_of((await judge_claim(session, asked["answer"], exam)).verdicts)
    except GungnirError as error:
        return [] if "exams" in asked else _undecided(one_line(str(error), 400))


if __name__ == "__main__":
    import anyio

    _file = Path(sys.argv[1])
    _file.write_text(json.dumps(anyio.run(_judged, json.loads(_file.read_bytes()))))
