"""Loading plugins, and calling their hooks so that a failure names its plugin."""

import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import importlib_metadata
import pluggy

from gungnir_loop import hookspecs
from gungnir_loop.checks import CheckKind
from gungnir_loop.errors import NO_PROVE, GungnirError, PluginError, UsageError
from gungnir_loop.text import printable

if TYPE_CHECKING:
    from gungnir_loop.driver.adaptive import Adaptive, Setup
    from gungnir_loop.routing import Strategy
    from gungnir_loop.runners import Runner
    from gungnir_loop.syntax.language import Language


_DRIVER_PLUGINS = ("agentLoop", "strategies")
_PROVE, _KINDS_OF_PROVE = "prove", "gungnir_loop.judge.kinds.plugin"
_NEEDED_OF_OFFERS = {
    "gungnir_strategies": ("modes", "act"),
    "gungnir_check_kinds": ("key",),
    "gungnir_test_runners": ("name", "attach", "read", "embedded_in"),
    "gungnir_languages": ("endings", "functions", "blocks", "failure"),
}


class Plugins:
    """Every installed plugin, except those named in `GUNGNIR_DISABLE`.

    Without `with_driver`, nothing of the loop is loaded, and of `prove` only its kinds of check.
    """

    def __init__(
        self,
        environ: Mapping[str, str] = os.environ,
        with_driver: bool = True,
        entry_points: Iterable[importlib_metadata.EntryPoint] | None = None,
    ) -> None:
        disabled = environ.get("GUNGNIR_DISABLE", "").replace(",", " ").split()
        disabled += () if with_driver else _DRIVER_PLUGINS
        self._kind_owners: dict[str, str] = {}
        self._manager = pluggy.PluginManager(hookspecs.GROUP)
        self._manager.add_hookspecs(hookspecs)
        loaded: dict[str, object] = {}
        if entry_points is None:
            entry_points = importlib_metadata.entry_points(group=hookspecs.GROUP)
        for entry_point in sorted(entry_points, key=lambda each: each.name):
            if (name := entry_point.name) == _PROVE and name not in disabled and not with_driver:
                loaded[name] = importlib.import_module(_KINDS_OF_PROVE)
            elif name not in disabled:
                with _loading(name):
                    loaded[name] = entry_point.load()
        for name in reversed(loaded):  # Pluggy calls the newest plugin first.
            with _loading(name):
                self._register(name, loaded[name])
        self.names = list(loaded)

    def driver(self) -> hookspecs.Driver:
        driver: hookspecs.Driver | None = _call(self._manager.hook.gungnir_driver)
        if driver is None:
            raise PluginError(
                "no plugin provides the driver; take agentLoop out of GUNGNIR_DISABLE"
            )
        return driver

    def adaptive(self, setup: "Setup") -> "Adaptive | None":
        adaptive: Adaptive | None = _call(self._manager.hook.gungnir_adaptive, setup=setup)
        return adaptive

    def strategies(self) -> list["Strategy"]:
        return self._collect("gungnir_strategies")

    def test_runners(self) -> list["Runner"]:
        return self._collect("gungnir_test_runners")

    def languages(self) -> list["Language"]:
        return self._collect("gungnir_languages")

    def check_kinds(self) -> list[CheckKind]:
        from gungnir_loop.judge.kinds.tests import Tests

        needing_plugins = [Tests(self.test_runners, self.languages)] if _PROVE in self.names else []
        self._kind_owners = {kind.key: _PROVE for kind in needing_plugins}
        return [*self._collect("gungnir_check_kinds"), *needing_plugins]

    def emit(self, name: str, payload: Mapping[str, Any]) -> None:
        with _reporting_errors():
            _call(self._manager.hook.gungnir_event, name=name, payload=payload)

    def _collect(self, hook: str) -> list[Any]:
        """Call a hook that returns lists, and join them."""
        return [item for offer in _call(getattr(self._manager.hook, hook)) for item in offer]

    def _register(self, name: str, plugin: object) -> None:
        """Register a plugin, and wrap its hooks so that a failure names it.

        It raises if the plugin implements a hook that has no spec.
        """
        manager = self._manager
        manager.register(plugin, name)
        manager.check_pending()  # Otherwise a misspelt hook would be silent.
        for hook in manager.get_hookcallers(plugin) or ():
            for own in hook.get_hookimpls():
                # pluggy does not say which plugin raised an error, or gave a result.
                if own.plugin is plugin and not _is_wrapper(own):
                    own.function = partial(self._call_implementation, name, hook.name, own.function)  # type: ignore[misc]

    def _call_implementation(
        self, plugin: str, hook: str, function: Callable[..., Any], *args: Any
    ) -> Any:
        """Call one plugin's hook, validate its result, and name the plugin in any error."""
        with _reporting_errors() if hook == "gungnir_event" else contextlib.nullcontext():
            with _blaming(plugin, hook):
                answer = function(*args)
            if hook not in _NEEDED_OF_OFFERS:
                return answer
            _validate_hook_result(plugin, hook, answer or [])
            for kind in answer or () if hook == "gungnir_check_kinds" else ():
                if not isinstance(kind, CheckKind):
                    raise _plugin_error(
                        plugin, f"must return from {hook}", "instances of CheckKind"
                    )
                if kind.key in self._kind_owners:
                    both = f"{self._kind_owners[kind.key]!r} and {plugin!r}"
                    raise PluginError(f"the plugins {both} both define the check kind {kind.key!r}")
                self._kind_owners[kind.key] = plugin
            return answer or []
        return None


def local_kinds(environ: Mapping[str, str]) -> list[CheckKind]:
    """Return the kinds of check, for a command that judges with no host."""
    plugins = Plugins(environ, with_driver=False)
    if _PROVE not in plugins.names:
        raise UsageError(NO_PROVE)
    return plugins.check_kinds()


def installed_runners(environ: Mapping[str, str] = os.environ) -> list["Runner"]:
    """Return the test runners that the `tests` check uses: the built-in ones and the plugins'."""
    from gungnir_loop.judge.kinds.tests import Tests

    return Tests(Plugins(environ, with_driver=False).test_runners).runners()


@contextlib.contextmanager
def _loading(plugin: str) -> Iterator[None]:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # A `print` would spoil `--json`.
            yield
    except (Exception, SystemExit) as error:
        raise _plugin_error(plugin, "cannot be loaded", error) from error


def _is_wrapper(hook: pluggy.HookImpl) -> bool:
    return hook.wrapper or hook.hookwrapper


def _call(hook: pluggy.HookCaller, **arguments: Any) -> Any:
    """Call a hook. An error that no plugin has been blamed for yet is a wrapper's."""
    wrappers = ", ".join(own.plugin_name for own in hook.get_hookimpls() if _is_wrapper(own))
    with _blaming(wrappers, hook.name):
        return hook(**arguments)


@contextlib.contextmanager
def _blaming(plugin: str, hook: str) -> Iterator[None]:
    """Turn an unexpected exception within the block into a `PluginError` for this plugin."""
    try:
        yield
    except GungnirError:
        raise
    except Exception as error:
        raise _plugin_error(plugin, f"failed in {hook}", error) from error


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except GungnirError as error:
        print(f"gungnir: {printable(str(error))}", file=sys.stderr)


def _validate_hook_result(plugin: str, hook: str, offer: object) -> None:
    """Raise `PluginError` unless a hook returned a list of objects of the right shape."""
    needed = _NEEDED_OF_OFFERS[hook]
    if not isinstance(offer, list | tuple) or not all(
        hasattr(item, attribute) for item in offer for attribute in needed
    ):
        wanted = f"a list of objects with {', '.join(needed)}"
        raise _plugin_error(plugin, f"must return from {hook}", wanted)
    if classes := [item.__name__ for item in offer if isinstance(item, type)]:
        wanted = f"objects and not classes, so write {classes[0]}()"
        raise _plugin_error(plugin, f"must return from {hook}", wanted)


def _plugin_error(name: str, what: str, cause: BaseException | str) -> PluginError:
    detail = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    cure = f"Mend it, uninstall it, or set GUNGNIR_DISABLE={name}"
    return PluginError(f"the plugin {name!r} {what}: {detail}. {cure}")
