"""A plugin that runs our driver and makes each of its awaits a moment for `storm.mjs`."""

import json
import os
from collections import Counter
from pathlib import Path

from gungnir_loop.driver.turn import drive
from gungnir_loop.hookspecs import hookimpl

PLAN = json.loads(Path(os.environ["STORM_PLAN"]).read_bytes())
_counts = Counter()
_calm = set()


class StruckHost:
    def __init__(self, host):
        vars(self)["_host"] = host

    def __getattr__(self, name):
        return getattr(self._host, name)

    def __setattr__(self, name, value):
        setattr(self._host, name, value)

    async def shell(self):
        self._reach("shell")
        return await self._host.shell()

    async def ask(self, question, **arguments):
        self._reach(question.op)
        return await self._host.ask(question, **arguments)

    async def ask_unless_halted(self, question):
        self._reach(question.op)
        return await self._host.ask_unless_halted(question)

    def _reach(self, op):
        session = self._host.opening.session.id
        if "storm-over" in self._host.opening.sources:
            _calm.add(session)
        if session in _calm:
            return
        _counts[session, op] += 1
        self._host.announce("storm/await", {"op": op})
        if "fail" in PLAN[session].get(f"driver/{op} {_counts[session, op]}", []):
            raise RuntimeError("a planned failure")


@hookimpl
def gungnir_driver():
    return lambda host, *layers: drive(StruckHost(host), *layers)
