"""Which model a run talks to, and the patches and variables that make it so."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from gungnir_loop.commands.run.server_sizes import Sizes, stated_context, usable_sizes
from gungnir_loop.errors import UsageError
from gungnir_loop.host import overlays
from gungnir_loop.host.launch import DEEPSEEK, permission_mode_problem

_LONGEST_TIMER_MS = 2**31 - 1


@attrs.frozen(kw_only=True)
class Connection:
    model: str | None = None
    then: tuple[str, ...] = ()
    """The models of the second and later attempts, on the same server."""
    base_url: str | None = None
    context: int | None = None
    """The server's context, in tokens. Left out, the server is asked."""
    max_output: int | None = None
    patches: tuple[Path, ...] = ()
    env: Mapping[str, str] = attrs.field(factory=lambda: dict(os.environ), repr=False)

    def __attrs_post_init__(self) -> None:
        if problem := permission_mode_problem(self.env):
            raise UsageError(problem)
        if self.base_url is not None:
            if not _is_http(self.base_url):
                example = "http://localhost:11434/v1"
                raise UsageError(f"--base-url {self.base_url!r} is no HTTP address like {example}")
            if not self.model:
                raise UsageError("--base-url needs --model, the name that the server knows")
        if not all(name.strip() for name in self.then):
            raise UsageError("--then needs the name of a model")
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

    @property
    def names_a_deepseek_model(self) -> bool:
        """By the form of the name. Ollama's have a `:`, and those of vLLM and gateways a `/`."""
        return re.fullmatch(r"deepseek-[^:/]+", self.model or "") is not None

    @property
    def size_options(self) -> list[str]:
        """As they are written on the command line."""
        given = (("--context", self.context), ("--max-output", self.max_output))
        return [word for option, size in given if size for word in (option, str(size))]

    @cached_property
    def sizes(self) -> Sizes:
        assert self.base_url is not None
        key = self.env.get("GUNGNIR_API_KEY")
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
        if self.base_url is None or self.model is None:
            return dict(self.env)
        key = self.env.get("GUNGNIR_API_KEY")
        server = overlays.openai_compatible_env(self.base_url, self.model, key)
        if _is_local(self.base_url):  # it may be slow, so the `quiet` limit alone times it
            server["DSH_GUNGNIR_SILENCE_MS"] = str(_LONGEST_TIMER_MS)
        return {**self.env, **server, **self.sizes.variables()}


def _is_local(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "http" or parts.hostname in ("localhost", "127.0.0.1", "::1")


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
