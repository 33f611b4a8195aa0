"""Which model a run talks to, and the patches and variables that make it so."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from gungnir_loop.dsh import overlays
from gungnir_loop.dsh.launch import DEEPSEEK, permission_mode_problem
from gungnir_loop.errors import UsageError


@attrs.frozen(kw_only=True)
class Connection:
    model: str | None = None
    then: tuple[str, ...] = ()
    """The models of the second and later attempts, on the same server."""
    base_url: str | None = None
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
        for patch in self.patches:
            if not patch.is_file():
                raise UsageError(f"--patch {patch}: there is no such file")

    @property
    def names_a_deepseek_model(self) -> bool:
        """By the form of the name. Ollama's have a `:`, and those of vLLM and gateways a `/`."""
        return re.fullmatch(r"deepseek-[^:/]+", self.model or "") is not None

    def layers(self, scratch: Path) -> list[Path]:
        """The user's own come last, so that they can undo ours."""
        ours = [overlays.QUIET_REQUESTS]
        if self.base_url is not None:
            ours.append(overlays.OPENAI_COMPATIBLE)
        elif self.model is not None:
            choice = {"provider": DEEPSEEK, "model": self.model}
            entry = {"id": "agent-default-model", "config": choice}
            ours.append(overlays.write_patch(scratch / "model.yml", [entry]))
        return [*ours, *(patch.absolute() for patch in self.patches)]

    def environment(self) -> dict[str, str]:
        if self.base_url is None or self.model is None:
            return dict(self.env)
        key = self.env.get("GUNGNIR_API_KEY")
        return {**self.env, **overlays.openai_compatible_env(self.base_url, self.model, key)}


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
