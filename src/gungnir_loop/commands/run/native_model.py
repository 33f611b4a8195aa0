"""A model of one of the host's native providers, and the patch that makes the host use it."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import attrs

from gungnir_loop.commands.run.servers import usable_sizes
from gungnir_loop.home import default_home
from gungnir_loop.host.catalog import REASONING_LEVELS, CatalogModel, closest_model, models_of
from gungnir_loop.host.providers import Provider

_DEFAULT_REASONING = "high"
_HOST_HEADROOM = 65_536
_ANTHROPIC_API = "anthropic-messages"
_NAMEABLE_APIS = (_ANTHROPIC_API, "openai-completions", "openai-responses")
"""The only protocols that a patch may name."""


def nearest_level(wanted: str, offered: Collection[str]) -> str:
    """Return that level of reasoning if it is offered, else the next above, else the highest."""
    position = REASONING_LEVELS.index(wanted)
    in_turn = (*REASONING_LEVELS[position:], *reversed(REASONING_LEVELS[:position]))
    return next(level for level in in_turn if level in offered)


@attrs.frozen(kw_only=True)
class NativeModel:
    provider: Provider
    id: str
    reasoning: str | None
    context: int | None
    max_output: int | None
    env: Mapping[str, str] = attrs.field(repr=False)

    @cached_property
    def _siblings(self) -> list[CatalogModel]:
        return models_of(self.provider.id, default_home(self.env), self.env)

    @cached_property
    def listed(self) -> CatalogModel:
        """The host's entry for it. A model that is newer than the host takes a relative's."""
        return closest_model(self.id, self._siblings)

    @property
    def is_listed(self) -> bool:
        return self.listed.id == self.id

    @property
    def price(self) -> tuple[float, ...] | None:
        """The host's own list price. It gives 0, or less, for one that it does not know."""
        return self.listed.price if self.is_listed and self.listed.price[0] > 0 else None

    @property
    def reasoning_level(self) -> str | None:
        """None for a model that does not reason."""
        levels = self.listed.levels
        return nearest_level(self.reasoning or _DEFAULT_REASONING, levels) if levels else None

    @property
    def description(self) -> str:
        provider = self.provider
        text = f"{provider.id}/{self.id} at {self._address() or self.listed.address}"
        if not self.is_listed:
            text += f", which the host does not know and treats like {self.listed.id}"
        return f"{text}; reasoning is {self.reasoning_level or 'off'}"

    def variables(self) -> dict[str, str]:
        """Keep a workspace's `.env` from setting a variable that could redirect the key.

        The host takes from that file only what is unset. So each starts empty, and the probe
        unsets it once the file has been read.
        """
        unset = [name for name in self.provider.routing if name not in self.env]
        return dict.fromkeys(unset, "") | {"DSH_GUNGNIR_UNSET": " ".join(unset)}

    def patch(self) -> list[dict[str, Any]]:
        """Return the entries that declare the provider and fit compaction to the model."""
        context = self.context or self.listed.context
        usable_sizes(context, self.max_output, "--context" if self.context else self.id)
        # The host's defaults leave a small context no room, and ask for too long a summary.
        headroom = min(_HOST_HEADROOM, (context - (self.max_output or 0)) // 4)
        summary = min(headroom, self.max_output or self.listed.output)
        return [
            {
                "id": "llm-pi-ai",
                "config": {"providers": {self.provider.id: self._provider_settings()}},
            },
            {
                "id": "compaction-basic",
                "config": {"headroomTokens": headroom, "maxTokens": summary},
            },
        ]

    def _provider_settings(self) -> dict[str, Any]:
        """Build the host's settings for this provider: its key, address, reasoning and model.

        A model that the host lists gets only its sizes overridden. Any other is declared in
        full.
        """
        provider, listed = self.provider, self.listed
        route: dict[str, Any] = {}
        if not provider.has_login(self.env):
            route["apiKeyEnv"] = provider.key_variable(self.env)
        if address := self._address():
            route["baseURL"] = address
        if self.reasoning_level:
            route["reasoning"] = self.reasoning_level
        given = {"contextWindow": self.context, "maxTokens": self.max_output}
        sizes = {name: size for name, size in given.items() if size is not None}
        if self.is_listed:
            return route | {"modelOverrides": {self.id: sizes}}
        model = {
            "id": self.id,
            "input": listed.inputs,
            "reasoningEfforts": listed.levels or False,
            "compat": {"forceAdaptiveThinking": True} if listed.thinks_adaptively else {},
        }
        if listed.api in _NAMEABLE_APIS and any(each.api != listed.api for each in self._siblings):
            route["api"] = listed.api
        defaults = {"defaultContextWindow": listed.context, "defaultMaxTokens": listed.output}
        return route | defaults | {"models": [model | sizes]}

    def _address(self) -> str | None:
        address = self.provider.address(self.env)
        if address is None:
            return None if self.is_listed else self.listed.address
        # A gateway has one address for all its protocols, and Anthropic's client adds `/v1`.
        return address.removesuffix("/v1") if self.listed.api == _ANTHROPIC_API else address
