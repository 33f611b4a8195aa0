"""Loading plugins, and calling their hooks so that a failure names its plugin."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import importlib_metadata
import pluggy

from gungnir_loop import hookspecs
from gungnir_loop.errors import GungnirError, PluginError
from gungnir_loop.text import printable

if TYPE_CHECKING:
    from gungnir_loop.checks import CheckKind
    from gungnir_loop.driver.adaptive import Adaptive, Setup
    from gungnir_loop.routing import Strategy


class Plugins:
    """Every installed plugin, except those named in `GUNGNIR_DISABLE`."""

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        disabled = environ.get("GUNGNIR_DISABLE", "").replace(",", " ").split()
        self._manager = pluggy.PluginManager(hookspecs.GROUP)
        self._manager.add_hookspecs(hookspecs)
        entry_points = importlib_metadata.entry_points(group=hookspecs.GROUP)
        self.names: list[str] = []
        for entry_point in sorted(entry_points, key=lambda each: each.name):
            if entry_point.name in disabled:
                continue
            try:
                with contextlib.redirect_stdout(sys.stderr):  # or a `print` would spoil `--json`
                    self._manager.register(entry_point.load(), entry_point.name)
                self._manager.check_pending()  # or a misspelt hook would be silent
            except (Exception, SystemExit) as error:
                raise _broken(entry_point.name, "cannot be loaded", error) from error
            self.names.append(entry_point.name)

    def driver(self) -> hookspecs.Driver:
        driver: hookspecs.Driver | None = self._first("gungnir_driver")
        if driver is None:
            raise PluginError(
                "no plugin provides the driver; take agentLoop out of GUNGNIR_DISABLE"
            )
        return driver

    def adaptive(self, setup: "Setup") -> "Adaptive | None":
        adaptive: Adaptive | None = self._first("gungnir_adaptive", setup=setup)
        return adaptive

    def strategies(self) -> list["Strategy"]:
        return [strategy for _, strategy in self._offered("gungnir_strategies", "modes", "act")]

    def check_kinds(self) -> list["CheckKind"]:
        owners: dict[str, str] = {}
        offered = list(self._offered("gungnir_check_kinds", "key", "options", "run"))
        for plugin, kind in offered:
            if kind.key in owners:
                both = f"{owners[kind.key]!r} and {plugin!r}"
                raise PluginError(f"the plugins {both} both define the check kind {kind.key!r}")
            owners[kind.key] = plugin
        return [kind for _, kind in offered]

    def emit(self, name: str, payload: Mapping[str, Any]) -> None:
        for hook in self._manager.hook.gungnir_event.get_hookimpls():
            try:
                _call(hook, name=name, payload=payload)
            except GungnirError as error:
                print(f"gungnir: {printable(str(error))}", file=sys.stderr)

    def _first(self, name: str, **arguments: Any) -> Any:
        hooks = reversed(getattr(self._manager.hook, name).get_hookimpls())
        answers = (_call(hook, **arguments) for hook in hooks)
        return next((answer for answer in answers if answer is not None), None)

    def _offered(self, name: str, *needed: str) -> Iterator[tuple[str, Any]]:
        for hook in getattr(self._manager.hook, name).get_hookimpls():
            offered = _call(hook) or []
            if not isinstance(offered, list | tuple) or not all(
                hasattr(item, attribute) for item in offered for attribute in needed
            ):
                wanted = f"a list of objects with {', '.join(needed)}"
                raise _broken(hook.plugin_name, f"must return from {name}", wanted)
            if classes := [item.__name__ for item in offered if isinstance(item, type)]:
                wanted = f"objects and not classes, so write {classes[0]}()"
                raise _broken(hook.plugin_name, f"must return from {name}", wanted)
            yield from ((hook.plugin_name, item) for item in offered)


def _call(hook: pluggy.HookImpl, **arguments: Any) -> Any:
    try:
        return hook.function(*(arguments[name] for name in hook.argnames))
    except GungnirError:
        raise
    except Exception as error:
        raise _broken(hook.plugin_name, f"failed in {hook.function.__name__}", error) from error


def _broken(name: str, what: str, cause: BaseException | str) -> PluginError:
    detail = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    cure = f"Mend it, uninstall it, or set GUNGNIR_DISABLE={name}"
    return PluginError(f"the plugin {name!r} {what}: {detail}. {cure}")
