"""The three built-in strategies. Entry point `strategies`."""

from gungnir_loop.hookspecs import hookimpl
from gungnir_loop.routing.router import Mode
from gungnir_loop.routing.strategy import Boundary, Strategy


class Fast:
    modes = (Mode.FAST,)

    async def act(self, boundary: Boundary) -> None:
        """Do nothing: FAST never adds a notice, lowers the model or trims tools."""


class Execute:
    modes = (Mode.EXECUTE,)

    async def act(self, boundary: Boundary) -> None:
        for text in filter(None, (boundary.brief, boundary.advice)):
            boundary.tell(text)
        await boundary.work_ahead()


class Verify:
    modes = (Mode.VERIFY,)

    async def act(self, boundary: Boundary) -> None:
        await boundary.verify()


@hookimpl
def gungnir_strategies() -> list[Strategy]:
    return [Fast(), Execute(), Verify()]
