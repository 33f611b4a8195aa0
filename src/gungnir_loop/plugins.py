"""Loading plugins, and calling their hooks so that a failure names its plugin."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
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
    from gungnir_loop.runners import Runner


_DRIVER_PLUGINS = ("agentLoop", "strategies")
_NEEDED_OF_OFFERS = {
    "gungnir_strategies": ("modes", "act"),
    "gungnir_check_kinds": ("key", "options", "run"),
    "gungnir_test_runners": ("name", "attach", "read", "embedded_in"),
}


class Plugins:
    """Every installed plugin, except those named in `GUNGNIR_DISABLE`."""

    def __init__(self, environ: Mapping[str, str] = os.environ, with_driver: bool = True) -> None:
        disabled = environ.get("GUNGNIR_DISABLE", "").replace(",", " ").split()
        disabled += () if with_driver else _DRIVER_PLUGINS
        self._kind_owners: dict[str, str] = {}
        # pluggy calls the newest plugin first. Where one answer counts the last name wins,
        # and where all do they come in the order of the names.
        self._last_first, self._by_name = _manager(), _manager()
        loaded: dict[str, object] = {}
        entry_points = importlib_metadata.entry_points(group=hookspecs.GROUP)
        for entry_point in sorted(entry_points, key=lambda each: each.name):
            if (name := entry_point.name) in disabled:
                continue
            try:
                with contextlib.redirect_stdout(sys.stderr):  # or a `print` would spoil `--json`
                    loaded[name] = entry_point.load()
                self._register(self._last_first, name, loaded[name])
            except (Exception, SystemExit) as error:
                raise _broken(name, "cannot be loaded", error) from error
        for name in reversed(loaded):
            self._register(self._by_name, name, loaded[name])
        self.names = list(loaded)

    def driver(self) -> hookspecs.Driver:
        driver: hookspecs.Driver | None = _call(self._last_first.hook.gungnir_driver)
        if driver is None:
            raise PluginError(
                "no plugin provides the driver; take agentLoop out of GUNGNIR_DISABLE"
            )
        return driver

    def adaptive(self, setup: "Setup") -> "Adaptive | None":
        adaptive: Adaptive | None = _call(self._last_first.hook.gungnir_adaptive, setup=setup)
        return adaptive

    def strategies(self) -> list["Strategy"]:
        return self._offered("gungnir_strategies")

    def test_runners(self) -> list["Runner"]:
        return self._offered("gungnir_test_runners")

    def check_kinds(self) -> list["CheckKind"]:
        from gungnir_loop.judge.kinds.tests import Tests

        self._kind_owners.clear()
        kinds = self._offered("gungnir_check_kinds")
        if "prove" in self.names and Tests.key not in self._kind_owners:
            kinds.append(Tests(self.test_runners))
        return kinds

    def emit(self, name: str, payload: Mapping[str, Any]) -> None:
        with _reporting_errors():
            _call(self._by_name.hook.gungnir_event, name=name, payload=payload)

    def _offered(self, hook: str) -> list[Any]:
        return [item for offer in _call(getattr(self._by_name.hook, hook)) for item in offer]

    def _register(self, manager: pluggy.PluginManager, name: str, plugin: object) -> None:
        manager.register(plugin, name)
        manager.check_pending()  # or a misspelt hook would be silent
        for hook in manager.get_hookcallers(plugin) or ():
            for own in hook.get_hookimpls():
                # pluggy does not say which plugin raised an error, or gave a result.
                if own.plugin is plugin and not _is_wrapper(own):
                    own.function = partial(self._answer, name, hook.name, own.function)  # type: ignore[misc]

    def _answer(self, plugin: str, hook: str, function: Callable[..., Any], *args: Any) -> Any:
        with _reporting_errors() if hook == "gungnir_event" else contextlib.nullcontext():
            with _blaming(plugin, hook):
                answer = function(*args)
            if hook not in _NEEDED_OF_OFFERS:
                return answer
            _vet_offer(plugin, hook, answer or [])
            for kind in answer or () if hook == "gungnir_check_kinds" else ():
                if kind.key in self._kind_owners:
                    both = f"{self._kind_owners[kind.key]!r} and {plugin!r}"
                    raise PluginError(f"the plugins {both} both define the check kind {kind.key!r}")
                self._kind_owners[kind.key] = plugin
            return answer or []
        return None


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hookspecs.GROUP)
    manager.add_hookspecs(hookspecs)
    return manager


def _is_wrapper(hook: pluggy.HookImpl) -> bool:
    return hook.wrapper or hook.hookwrapper


def _call(hook: pluggy.HookCaller, **arguments: Any) -> Any:
    """An error that no plugin has been blamed for yet is a wrapper's."""
    wrappers = ", ".join(own.plugin_name for own in hook.get_hookimpls() if _is_wrapper(own))
    with _blaming(wrappers, hook.name):
        return hook(**arguments)


@contextlib.contextmanager
def _blaming(plugin: str, hook: str) -> Iterator[None]:
    try:
        yield
    except GungnirError:
        raise
    except Exception as error:
        raise _broken(plugin, f"failed in {hook}", error) from error


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except GungnirError as error:
        print(f"gungnir: {printable(str(error))}", file=sys.stderr)


def _vet_offer(plugin: str, hook: str, offer: object) -> None:
    needed = _NEEDED_OF_OFFERS[hook]
    if not isinstance(offer, list | tuple) or not all(
        hasattr(item, attribute) for item in offer for attribute in needed
    ):
        wanted = "a list of objects" + f" with {', '.join(needed)}" * bool(needed)
        raise _broken(plugin, f"must return from {hook}", wanted)
    if classes := [item.__name__ for item in offer if isinstance(item, type)]:
        wanted = f"objects and not classes, so write {classes[0]}()"
        raise _broken(plugin, f"must return from {hook}", wanted)


def _broken(name: str, what: str, cause: BaseException | str) -> PluginError:
    detail = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    cure = f"Mend it, uninstall it, or set GUNGNIR_DISABLE={name}"
    return PluginError(f"the plugin {name!r} {what}: {detail}. {cure}")
