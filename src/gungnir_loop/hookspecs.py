"""The plugin API. A plugin is a module named by an entry point in the group `gungnir_loop`.

Hooks are synchronous; what they return has the async methods.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import pluggy

if TYPE_CHECKING:
    from gungnir_loop.checks import CheckKind
    from gungnir_loop.driver.adaptive import Adaptive, Setup
    from gungnir_loop.driver.host import Host
    from gungnir_loop.routing import Strategy
    from gungnir_loop.runners import Runner
    from gungnir_loop.syntax.language import Language

GROUP = "gungnir_loop"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)

Driver: TypeAlias = Callable[["Host", "Adaptive | None", Sequence["Strategy"]], Awaitable[None]]


@_hookspec(firstresult=True)
def gungnir_driver() -> Driver | None:
    """Return the coroutine function that drives one turn.

    Another plugin's answer wins over ours.
    """


@_hookspec(firstresult=True)
def gungnir_adaptive(setup: "Setup") -> "Adaptive | None":
    """Return the service `gungnirAdaptive`.

    With none, every step is FAST and nothing is injected.
    """


@_hookspec
def gungnir_strategies() -> "Sequence[Strategy] | None":
    """Strategies. All that name the current mode act, in the order of their plugins' names."""


@_hookspec
def gungnir_check_kinds() -> "Sequence[CheckKind] | None":
    """Kinds of check that contracts may use. No two may have the same key."""


@_hookspec
def gungnir_test_runners() -> "Sequence[Runner] | None":
    """Test runners for the `tests` check. One with the name of a built-in one replaces it."""


@_hookspec
def gungnir_languages() -> "Sequence[Language] | None":
    """Languages whose changes the `tests` check examines. They come before the built-in ones."""


@_hookspec
def gungnir_event(name: str, payload: Mapping[str, Any]) -> None:
    """Hear each `gungnir-loop/…` event. An exception is reported and changes nothing."""
