"""Serving a host that has loaded the first release's bundle, from a profile that was not updated.

That bundle ignores the arguments that it does not know, and reports too little of a failed request
for an outage to be recognised. So it is never asked to pause, and behaves as it did then.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.driver.host import Do, If
from gungnir_loop.dsh import profiles
from gungnir_loop.dsh.remote_host import RemoteHost
from gungnir_loop.errors import UsageError
from gungnir_loop.gate.kinds.tests.kind import Tests
from gungnir_loop.text import printable

_START_AGAIN = "a `tests` check needs the profile's update, which holds once dsh is started again"


class FirstProtocolHost(RemoteHost):
    def do(self, op: Do, *when: If, repeat: bool = False, **arguments: Any) -> None:
        if op is not Do.HALT_UNLESS_BASIS:
            super().do(op, *when, repeat=repeat, **arguments)


class _RefusedTests(Tests):
    """That bundle cannot give a runner a folder for its reports."""

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        raise ValueError(f"tests: {_START_AGAIN}")

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        raise UsageError(_START_AGAIN)

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        return Result(Status.INCONCLUSIVE, _START_AGAIN)


def servable_kinds(offered: Callable[[], Sequence[CheckKind]]) -> list[CheckKind]:
    return [_RefusedTests() if isinstance(kind, Tests) else kind for kind in offered()]


def update_profile(home: Path, name: str) -> None:
    """For the next start. This host has read all that it needs of the former files."""
    try:
        profiles.install(home, name)
    except (OSError, UsageError) as error:
        print(printable(f"gungnir: the profile {name} cannot be updated: {error}"), file=sys.stderr)
