"""What a strategy is, and what it may do at a step boundary."""

from collections.abc import Awaitable, Callable, Collection
from typing import Protocol

import attrs

from gungnir_loop.routing.router import Mode


@attrs.define(kw_only=True)
class Boundary:
    """The moment before a step, or before a claim is judged, which makes no request."""

    mode: Mode
    session: str
    turn: int
    step: int
    refusals: int = 0
    """How often the judge has refused the work in hand."""
    brief: str | None = None
    """The contract in a few words, if the model is to hear of it."""
    advice: str | None = None
    """What a baseline showed that ended after the brief was written, such as failing tests."""
    _work_ahead: Callable[[], Awaitable[None]] | None = None
    _verify: Callable[[], Awaitable[None]] | None = None
    notices: list[str] = attrs.field(factory=list, init=False)
    model: dict[str, str] | None = attrs.field(default=None, init=False)

    def tell(self, text: str) -> None:
        """Put `text` before the model, unless its history holds that notice already."""
        self.notices.append(text)

    def use_model(self, model: str, provider: str | None = None) -> None:
        """Send this step to another model, with that model's default settings."""
        self.model = {"model": model} | ({"provider": provider} if provider else {})

    async def work_ahead(self) -> None:
        """Have the judge begin on the files as they are, beside this step's request.

        It returns at once. No verdict depends on it, and a claim is judged sooner.
        """
        if self._work_ahead is not None:
            await self._work_ahead()

    async def verify(self) -> None:
        """Run the checks, if a claim is waiting for them. They run once for each claim."""
        if self._verify is not None:
            await self._verify()


class Strategy(Protocol):
    @property
    def modes(self) -> Collection[Mode]:
        """The modes in which it acts."""

    async def act(self, boundary: Boundary) -> None: ...
