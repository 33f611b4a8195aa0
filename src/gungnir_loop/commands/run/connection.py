"""Which model a run talks to, and the patches and variables that make it so.

A model has one of three kinds of name. `PROVIDER/NAME` is at one of the host's native providers,
`NAME@URL` is on an OpenAI-compatible server, and a bare `NAME` is wherever the first model is.
With a `base_url`, every name but `NAME@URL` is passed to that server as it is.
"""

import difflib
import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import attrs

from gungnir_loop.commands.run.native_model import NativeModel, nearest_level
from gungnir_loop.commands.run.servers import (
    KEY_VARIABLE,
    Sizes,
    is_local,
    key_variable,
    origin_of,
    split_model,
    stated_context,
    usable_sizes,
)
from gungnir_loop.errors import UsageError
from gungnir_loop.host import overlays
from gungnir_loop.host.catalog import REASONING_LEVELS
from gungnir_loop.host.launch import DEEPSEEK, HostFacts, permission_mode_problem
from gungnir_loop.host.providers import PROVIDERS, Provider, maker_of
from gungnir_loop.prices import OPENAI_COMPATIBLE, PRICE_VARIABLE, Tariff, parse_price

_DEEPSEEK_URL = "https://api.deepseek.com"
_DEEPSEEK_PREFIX = "deepseek/"
_DEEPSEEK_LEVELS = ("off", "low", "high", "max")
_LONGEST_TIMER_MS = 2**31 - 1


def provider_of(name: str) -> Provider | None:
    """Return the native provider that a name like `anthropic/NAME` begins with."""
    prefix, slash, _ = name.partition("/")
    return PROVIDERS.get(prefix) if slash and "://" not in name else None


def is_deepseek_name(name: str) -> bool:
    """Tell by its form whether a name is that of a model at DeepSeek's own API.

    Ollama's copies have a `:`, and those of vLLM and gateways a `/`.
    """
    return re.fullmatch(r"deepseek-[^:/]+|deepseek/[^:]+", name) is not None


def names_its_server(name: str) -> bool:
    return "://" in name or provider_of(name) is not None or is_deepseek_name(name)


@attrs.frozen(kw_only=True)
class ModelOptions:
    """The options that choose a run's models, as the user has given them."""

    model: str | None = None
    then: tuple[str, ...] = ()
    """The models of the second and later attempts."""
    base_url: str | None = None
    reasoning: str | None = None
    context: int | None = None
    """The model's context, in tokens. Left out, the server or the host is asked."""
    max_output: int | None = None
    price: tuple[float, ...] | None = None
    patches: tuple[Path, ...] = ()

    def full_name(self, name: str) -> str:
        """Add the first model's provider or server to a bare name."""
        if self.base_url is not None or not (self.model and name) or names_its_server(name):
            return name
        if provider := provider_of(self.model):
            return f"{provider.id}/{name}"
        url = split_model(self.model)[1]
        return f"{name}@{url}" if url else name

    def server_of(self, name: str) -> str:
        """Return the address, or the provider's name, that requests for this model go to."""
        name = self.full_name(name)
        provider = provider_of(name)
        return split_model(name)[1] or self.base_url or (provider.id if provider else DEEPSEEK)

    @property
    def is_deepseek(self) -> bool:
        """No other provider or server is named, so the host's own adapter serves."""
        return self.server_of(self.model or "") == DEEPSEEK

    def connect(self, env: Mapping[str, str]) -> "Connection":
        return Connection(**attrs.asdict(self, recurse=False), env=env)


@attrs.frozen(kw_only=True)
class Connection(ModelOptions):
    """Complete and valid options. `for_model` gives the connection to one of their models."""

    env: Mapping[str, str] = attrs.field(factory=lambda: dict(os.environ), repr=False)

    def __attrs_post_init__(self) -> None:
        if problem := permission_mode_problem(self.env):
            raise UsageError(problem)
        if self.base_url is not None:
            _require_address("--base-url", self.base_url)
            if not self.model:
                raise UsageError("--base-url needs --model, the name that the server knows")
        if not all(name.strip() for name in self.then):
            raise UsageError("--then needs the name of a model")
        for name in (self.model or "", *self.then):
            split_model(name)
            if name.endswith("/") and "://" not in name:
                raise UsageError(f"{name} needs the name of a model after it")
        if self.reasoning not in (None, *REASONING_LEVELS):
            levels = ", ".join(REASONING_LEVELS)
            raise UsageError(f"--reasoning takes one of {levels}; not {self.reasoning!r}")
        if self.price is not None:
            if not isinstance(self.price, tuple | list):
                raise UsageError("price takes two numbers, like (0.5, 1.5)")
            parse_price(self._price_text)
        for option, size in (("--context", self.context), ("--max-output", self.max_output)):
            if size is not None and (type(size) is not int or size < 1):
                raise UsageError(f"{option} takes a number of tokens, not {size!r}")
            if size is not None and self.is_deepseek:
                raise UsageError(
                    f"{option} describes the server of --base-url, or --model PROVIDER/NAME; "
                    "give that too"
                )
        if self.context is not None:
            usable_sizes(self.context, self.max_output, "--context")
        for patch in self.patches:
            if not patch.is_file():
                raise UsageError(f"--patch {patch}: there is no such file")

    def for_model(self, name: str | None) -> "Connection":
        """Return the connection to that model, or with None to the first.

        Raises `UsageError` if the name leaves its provider in doubt, or that provider has no key.
        """
        if not (name := self.full_name(name or self.model or "")):
            return self
        model, url = split_model(name)
        if url is not None and (self.base_url or "").rstrip("/") != url.rstrip("/"):
            return self._on_server(model, url)
        if self.base_url is not None:
            return attrs.evolve(self, model=model)
        if provider := provider_of(name):
            _require_variables(provider, self.env)
        else:
            _require_deepseek_name(name, self.env)
        if name == self.model:
            return self
        return attrs.evolve(self, model=name, context=None, max_output=None, price=self._paid_price)

    def _on_server(self, model: str, url: str) -> "Connection":
        """Connect to the server of a `MODEL@URL`, which gets no key but its own."""
        env, origin = dict(self.env), origin_of(url)
        if self.base_url is None or origin != origin_of(self.base_url):
            # It stays under another name, so that it is still masked.
            env[f"{KEY_VARIABLE}_"] = env.get(KEY_VARIABLE, "")
            env[KEY_VARIABLE] = env.get(key_variable(url) or "", "")
        price = self.price if is_local(url) else self._paid_price
        elsewhere = attrs.evolve(self, context=None, max_output=None, price=price, env=env)
        deepseek = env.get("DEEPSEEK_BASE_URL", _DEEPSEEK_URL)
        is_deepseek = url.rstrip("/") == deepseek.rstrip("/")
        if is_deepseek or origin == origin_of(deepseek) == origin_of(_DEEPSEEK_URL):
            name = model if is_deepseek_name(model) else _DEEPSEEK_PREFIX + model
            return attrs.evolve(elsewhere, model=name, base_url=None)
        is_first_server = url == split_model(self.model or "")[1]
        return attrs.evolve(
            self if is_first_server else elsewhere, model=model, base_url=url, env=env
        )

    @property
    def _paid_price(self) -> tuple[float, ...] | None:
        """The price, unless it is zero: a free local model says nothing of another server's."""
        return self.price if any(self.price or ()) else None

    @cached_property
    def native(self) -> NativeModel | None:
        """The model, if it is at one of the host's native providers."""
        if self.base_url or not self.model or (provider := provider_of(self.model)) is None:
            return None
        return NativeModel(
            provider=provider,
            id=self.model.partition("/")[2],
            reasoning=self.reasoning,
            context=self.context,
            max_output=self.max_output,
            env=self.env,
        )

    @property
    def names_a_deepseek_model(self) -> bool:
        return is_deepseek_name(self.model or "")

    @property
    def _selection(self) -> tuple[str, str]:
        """The provider and the model, by the names that the host knows them by."""
        if self.native is not None:
            return self.native.provider.id, self.native.id
        if self.base_url is not None:
            return OPENAI_COMPATIBLE, self.model or ""
        return DEEPSEEK, (self.model or "").removeprefix(_DEEPSEEK_PREFIX)

    def is_what_runs(self, facts: HostFacts) -> bool:
        """Tell whether the host has this model, and no patch has put another in its place."""
        provider, model = self._selection
        return facts.model == model and (self.is_deepseek or facts.provider == provider)

    def tariff(self, provider: str | None = None, model: str | None = None) -> Tariff:
        """Return this model's tariff, or that of the one which a patch has chosen instead."""
        own_provider, own_model = self._selection
        env = {"DSH_GUNGNIR_BASE_URL": self.base_url or "", **self._price_variables()}
        return Tariff.in_host(provider or own_provider, model or own_model, env)

    @property
    def _price_text(self) -> str:
        return ",".join(map(str, self.price or ()))

    def _price_variables(self) -> dict[str, str]:
        price = self.price or (self.native and self.native.price)
        return {PRICE_VARIABLE: ",".join(map(str, price))} if price else {}

    @property
    def size_and_price_options(self) -> list[str]:
        """The options for sizes, reasoning and price, as they are written on the command line."""
        given = (
            ("--context", self.context),
            ("--max-output", self.max_output),
            ("--reasoning", self.reasoning),
            ("--price", self._price_text),
        )
        return [word for option, value in given if value for word in (option, str(value))]

    @cached_property
    def sizes(self) -> Sizes:
        """Return the token limits for the server at `base_url`.

        The server is asked for its context size if the user has not given one.
        """
        assert self.base_url is not None
        key = self.env.get(KEY_VARIABLE)
        context = self.context or stated_context(self.base_url, self.model or "", key)
        source = "as the server states" if context else "assumed, with no --context"
        return usable_sizes(context, self.max_output, source)

    def layers(self, scratch: Path) -> list[Path]:
        """Write and list the host's patches. The user's own come last, so they can undo ours."""
        provider, model = self._selection
        selection = {"provider": provider, "model": model}
        entries = [{"id": "agent-default-model", "config": selection}] if model else []
        if self.native is not None:
            shipped = [overlays.NO_DEEPSEEK]
            entries += self.native.patch()
        elif self.base_url is not None:
            shipped = [overlays.NO_DEEPSEEK, overlays.OPENAI_COMPATIBLE]
            entries = [self.sizes.compaction()]
        else:
            shipped = overlays.key_layers(self.env)
        written = [overlays.write_patch(scratch / "model.yml", entries)] if entries else []
        users = [patch.absolute() for patch in self.patches]
        return [overlays.QUIET_REQUESTS, *shipped, *written, *users]

    def environment(self) -> dict[str, str]:
        """Return the variables that the host is started with."""
        env = {**self.env, **self._price_variables()}
        if self.native is not None:
            return env | self.native.variables()
        if self.base_url is None or self.model is None:
            level = self.reasoning and nearest_level(self.reasoning, _DEEPSEEK_LEVELS)
            return env | {"DSH_GUNGNIR_DEEPSEEK_REASONING": level} if level else env
        key = self.env.get(KEY_VARIABLE)
        server = overlays.openai_compatible_env(self.base_url, self.model, key)
        if is_local(self.base_url):  # It may be slow, so the `quiet` limit alone times it.
            server["DSH_GUNGNIR_SILENCE_MS"] = str(_LONGEST_TIMER_MS)
        if self.reasoning is not None:
            server["DSH_GUNGNIR_REASONING"] = self.reasoning
        return {**env, **server, **self.sizes.variables()}


def _require_address(source: str, url: str) -> None:
    if origin_of(url) is None:
        raise UsageError(f"{source} {url!r} is no HTTP address like http://localhost:11434/v1")


def _require_variables(provider: Provider, env: Mapping[str, str]) -> None:
    """Refuse a provider whose key is missing, or whose address is none."""
    if not (provider.key_variable(env) or provider.has_login(env)):
        raise UsageError(f"there is no API key for {provider.id}; export {provider.keys[0]}")
    if variable := provider.address_variable(env):
        _require_address(variable, env[variable].strip())


def _require_deepseek_name(name: str, env: Mapping[str, str]) -> None:
    """Refuse a name that would send the work to DeepSeek by a slip."""
    prefix, slash, rest = name.partition("/")
    maker = maker_of(name)
    # A gateway at that address has names of its own.
    if is_deepseek_name(name) or (env.get("DEEPSEEK_BASE_URL") and not slash and not maker):
        return
    if slash and (close := difflib.get_close_matches(prefix.lower(), [*PROVIDERS, "deepseek"], 1)):
        maker, name = close[0] if maker is None else maker, rest
    raise UsageError(
        f"the model {prefix + slash + rest!r} names no provider that the host knows. Write it "
        f"like {maker or 'PROVIDER'}/{name}, or give its server with --base-url"
    )
