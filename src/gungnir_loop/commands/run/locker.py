"""The lock and the view, which are made while the host boots, and a baseline for many attempts."""

import time
from collections.abc import Mapping
from pathlib import Path

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.commands.local_judge import Listener, local_judge
from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.commands.run.host_view import HostView
from gungnir_loop.contract.model import TESTS
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import take_lock
from gungnir_loop.place import Place
from gungnir_loop.plugins import Plugins
from gungnir_loop.stored import prepare
from gungnir_loop.supervisor.given_contract import GivenContract


@attrs.define
class RunLocker:
    """Takes a run's lock, and fills its view."""

    given: GivenContract
    """With its lock, once that is taken."""
    root: Path
    home: Path
    connection: Connection
    listener: Listener
    view: HostView | None

    async def lock(self) -> GivenContract:
        """Take the lock and fill the view. The host takes the baselines."""
        contract, began = self.given.contract, time.time_ns()
        if self.given.lock is None:
            lock = await to_thread.run_sync(
                take_lock, contract, self.root, self.home, abandon_on_cancel=True
            )
            self.given = attrs.evolve(self.given, lock=lock)
        if self.view is not None and not self.view.view.is_filled:
            assert self.given.lock is not None
            await to_thread.run_sync(self.view.fill, self.given.lock, None, began)
        await to_thread.run_sync(prepare, GivenContract)  # The booted host waits for its file.
        return self.given

    async def lock_and_measure(self) -> GivenContract:
        """Take the lock, and the suites' baselines once for all the attempts that will share it."""
        contract = (await self.lock()).contract
        if (
            any(check.kind == TESTS for check in contract.checks)
            and self._host_shares_our_environment()
        ):
            with anyio.move_on_after(contract.limits.time):  # The host then ends the run at once.
                return await self._with_baselines(self.connection.env)
        return self.given

    def _host_shares_our_environment(self) -> bool:
        """Tell whether the host's commands will see our environment.

        Before and after are only comparable if commands see the same variables and paths.
        """
        return not (
            self.connection.patches
            or any((folder / ".env").exists() for folder in (self.root, self.home))
            or self.connection.env.get("DSH_PERMISSION_MODE") == "read-only"
        )

    async def _with_baselines(self, env: Mapping[str, str]) -> GivenContract:
        """Take the baselines of the `tests` checks, and return the contract with them.

        If no judge can be set up outside the host, the contract is returned as it was given.
        """
        given = self.given
        assert given.lock is not None
        kinds = [
            each for each in Plugins(env, with_driver=False).check_kinds() if each.key == TESTS
        ]
        warnings: list[str] = []
        try:
            judge = local_judge(
                given.contract,
                given.lock,
                Place(self.root, self.home, env),
                kinds,
                outputs=given.outputs,
                listener=self.listener,
                on_measured=lambda taken: warnings.extend(taken.warnings),
            )
        except UsageError:  # The host may have a sandbox that we lack.
            return given
        judge = await judge.with_baselines()
        return attrs.evolve(
            given, contract=judge.contract, outputs=sorted(judge.outputs), warnings=warnings
        )
