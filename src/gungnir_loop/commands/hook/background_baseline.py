"""The suites' baselines, taken into the store of results while another agent works.

A prompt's hook starts this module as a process of its own, and the stop's hook waits for it. We see
none of the agent's commands, so the suite runs with no network and no local server in reach. Then
it cannot meet the agent's own on a port or a database. Whatever fails or is skipped there is run
again at the stop.
"""

import contextlib
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import attrs

from gungnir_loop.contract.model import TESTS
from gungnir_loop.file_lock import FileLock
from gungnir_loop.home import default_home
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.run_state import RunState
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.place import Place, wants_background_baseline


def start_baselines(name: str, state: RunState, place: Place) -> None:
    """Start the process for this run, unless there is nothing for it to do or one is at work."""
    contract = state.contract
    if contract is None or contract.in_place or contract.grants.writable:
        return
    is_missing = any(check.kind == TESTS and check.baseline is None for check in contract.checks)
    if not (is_missing and wants_background_baseline(place.env)):
        return
    # If it cannot be started, the stop takes the baselines.
    with contextlib.suppress(OSError), _lock(place) as lock:
        if lock.acquire(timeout=0):
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={**place.env, "DSH_HOME": str(place.home)},
                pass_fds=[lock.descriptor],
                start_new_session=True,
            )


def await_baselines(place: Place, timeout: float) -> None:
    """Wait until no such process is at work on this folder."""
    with contextlib.suppress(OSError), _lock(place) as lock:
        lock.acquire(timeout=timeout)


def _lock(place: Place) -> FileLock:
    name = hashlib.sha256(os.fsencode(place.root)).hexdigest()[:32]
    return FileLock(place.home / "gungnir" / "hooks" / f"baseline-{name}", create=True)


def _take_baselines(name: str) -> None:
    """Run the named run's suites on the old state, offline, and store their results.

    Nothing is run if commands cannot be cut off from the network.
    """
    # The hook that starts this process must not wait for these imports.
    import anyio

    from gungnir_loop.commands.local_judge import local_judge
    from gungnir_loop.plugins import local_kinds

    home = default_home(os.environ)
    with Ledger(home) as ledger:
        state = run_stream(ledger, name).state
    assert state.lock is not None
    place = Place(Path(state.workspace), home, os.environ)
    kinds = [kind for kind in local_kinds(place.env) if kind.key == TESTS]
    judge = local_judge(state.terms, state.lock, place, kinds, after_the_work=True)
    if offline := judge.executor.offline():
        anyio.run(attrs.evolve(judge, executor=offline).with_baselines)


if __name__ == "__main__":
    _take_baselines(sys.argv[1])
