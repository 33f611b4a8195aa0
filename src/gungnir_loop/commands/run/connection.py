"""Which model a run talks to, and the patches and variables that make it so."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from gungnir_loop.commands.run.server_sizes import Sizes, stated_context, usable_sizes
from gungnir_loop.commands.run.servers import KEY_VARIABLE, key_variable, origin_of, split_model
from gungnir_loop.errors import UsageError
from gungnir_loop.host import overlays
from gungnir_loop.host.launch import DEEPSEEK, HostFacts, permission_mode_problem
from gungnir_loop.prices import OPENAI_COMPATIBLE, PRICE_VARIABLE, Tariff, parse_price

_DEEPSEEK_URL = "https://api.deepseek.com"
_LONGEST_TIMER_MS = 2**31 - 1


@attrs.frozen(kw_only=True)
class Connection:
    model: str | None = None
    then: tuple[str, ...] = ()
    """The models of the second and later attempts, each as `for_model` takes it."""
    base_url: str | None = None
    context: int | None = None
    """The server's context, in tokens. Left out, the server is asked."""
    max_output: int | None = None
    price: tuple[float, float] | None = None
    patches: tuple[Path, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=lambda: dict(os.environ), repr=False)

    def __attrs_post_init__(self) -> None:
        if problem := permission_mode_problem(self.env):
            raise UsageError(problem)
        if self.base_url is not None:
            if origin_of(self.base_url) is None:
                example = "http://localhost:11434/v1"
                raise UsageError(f"--base-url {self.base_url!r} is no HTTP address like {example}")
            if not self.model:
                raise UsageError("--base-url needs --model, the name that the server knows")
        if not all(name.strip() for name in self.then):
            raise UsageError("--then needs the name of a model")
        for name in self.then:
            split_model(name)
        if "://" in (self.model or ""):
            raise UsageError("--model takes a name alone; give its server with --base-url")
        if self.price is not None:
            if not isinstance(self.price, tuple | list):
                raise UsageError("price takes two numbers, like (0.5, 1.5)")
            parse_price(self._price_text)
        for option, size in (("--context", self.context), ("--max-output", self.max_output)):
            if size is not None and (type(size) is not int or size < 1):
                raise UsageError(f"{option} takes a number of tokens, not {size!r}")
            if size is not None and self.base_url is None:
                raise UsageError(f"{option} describes the server of --base-url; give that too")
        if self.context is not None:
            usable_sizes(self.context, self.max_output, "--context")
        for patch in self.patches:
            if not patch.is_file():
                raise UsageError(f"--patch {patch}: there is no such file")

    def for_model(self, name: str | None) -> "Connection":
        """`MODEL` is on this server. `MODEL@URL` gets no key but that of its own."""
        model, url = split_model(name) if name else (self.model, None)
        if url is None or (self.base_url or "").rstrip("/") == url.rstrip("/"):
            return attrs.evolve(self, model=model)
        env, origin = dict(self.env), origin_of(url)
        if self.base_url is None or origin != origin_of(self.base_url):
            # It stays under another name, so that it is still masked.
            env[f"{KEY_VARIABLE}_"] = env.get(KEY_VARIABLE, "")
            env[KEY_VARIABLE] = env.get(key_variable(url) or "", "")
        # A model of the user's own is free, which says nothing of another server's.
        price = self.price if any(self.price or ()) or _is_local(url) else None
        deepseek = env.get("DEEPSEEK_BASE_URL", _DEEPSEEK_URL)
        is_deepseek = url.rstrip("/") == deepseek.rstrip("/")
        if origin == origin_of(deepseek) == origin_of(_DEEPSEEK_URL) or is_deepseek:
            url = None
        return attrs.evolve(
            self, model=model, base_url=url, context=None, max_output=None, price=price, env=env
        )

    def is_what_runs(self, facts: HostFacts) -> bool:
        """No patch has put another model, or another server's provider, in its place."""
        is_elsewhere = self.base_url is not None and facts.provider != OPENAI_COMPATIBLE
        return facts.model == self.model and not is_elsewhere

    def tariff(self, provider: str | None = None, model: str | None = None) -> Tariff:
        """A host may say that a patch has chosen another provider or model."""
        provider = provider or (OPENAI_COMPATIBLE if self.base_url else DEEPSEEK)
        env = {"DSH_GUNGNIR_BASE_URL": self.base_url or "", PRICE_VARIABLE: self._price_text}
        return Tariff.in_host(provider, model or self.model or "", env)

    @property
    def _price_text(self) -> str:
        return ",".join(map(str, self.price or ()))

    @property
    def names_a_deepseek_model(self) -> bool:
        """By the form of the name. Ollama's have a `:`, and those of vLLM and gateways a `/`."""
        return re.fullmatch(r"deepseek-[^:/]+", self.model or "") is not None

    @property
    def size_and_price_options(self) -> list[str]:
        """As they are written on the command line."""
        given = (
            ("--context", self.context),
            ("--max-output", self.max_output),
            ("--price", self._price_text),
        )
        return [word for option, size in given if size for word in (option, str(size))]

    @cached_property
    def sizes(self) -> Sizes:
        assert self.base_url is not None
        key = self.env.get(KEY_VARIABLE)
        context = self.context or stated_context(self.base_url, self.model or "", key)
        source = "as the server states" if context else "assumed, with no --context"
        return usable_sizes(context, self.max_output, source)

    def layers(self, scratch: Path) -> list[Path]:
        """The user's own come last, so that they can undo ours."""
        ours = [overlays.QUIET_REQUESTS]
        if self.base_url is not None:
            fitted = overlays.write_patch(scratch / "compaction.yml", [self.sizes.compaction()])
            ours += [overlays.OPENAI_COMPATIBLE, fitted]
        else:
            ours += overlays.key_layers(self.env)
        if self.base_url is None and self.model is not None:
            choice = {"provider": DEEPSEEK, "model": self.model}
            entry = {"id": "agent-default-model", "config": choice}
            ours.append(overlays.write_patch(scratch / "model.yml", [entry]))
        return [*ours, *(patch.absolute() for patch in self.patches)]

    def environment(self) -> dict[str, str]:
        env = {**self.env, **({PRICE_VARIABLE: self._price_text} if self.price else {})}
        if self.base_url is None or self.model is None:
            return env
        key = self.env.get(KEY_VARIABLE)
        server = overlays.openai_compatible_env(self.base_url, self.model, key)
        if _is_local(self.base_url):  # it may be slow, so the `quiet` limit alone times it
            server["DSH_GUNGNIR_SILENCE_MS"] = str(_LONGEST_TIMER_MS)
        return {**env, **server, **self.sizes.variables()}


def _is_local(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "http" or parts.hostname in ("localhost", "127.0.0.1", "::1")
