"""What a model's tokens cost, in US dollars. Nothing here asks the network."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from gungnir_loop.errors import UsageError

PRICE_VARIABLE = "DSH_GUNGNIR_PRICE"
OPENAI_COMPATIBLE = "openai-compatible"
_LIBRARY_NAMES = {
    "deepseek-official": "deepseek",
    "amazon-bedrock": "aws",
    "google-vertex": "google",
    "xai": "x-ai",
}
"""The providers that genai-prices knows by another name than the host does."""


class Tariff(NamedTuple):
    """All that a reply's price depends on, but for its tokens and its time."""

    model: str
    server: str
    """An address, or else the host's name for the provider."""
    price: Sequence[float] | None = None
    """For a model that the library lacks: input and output by the million, and perhaps also
    what is read from the cache and written to it."""

    @classmethod
    def in_host(cls, provider: str, model: str, env: Mapping[str, str]) -> "Tariff":
        """Return the tariff that the variables of a host give this model."""
        url = env.get("DSH_GUNGNIR_BASE_URL", "") if provider == OPENAI_COMPATIBLE else ""
        price = parse_price(given) if (given := env.get(PRICE_VARIABLE)) else None
        return cls(model, _without_secrets(url) or provider, price)

    def cost(self, tokens: Mapping[str, Any], time: float) -> float | None:
        """Price the tokens in the ledger's record of a reply. None if the price is unknown."""
        if not self.server.startswith("http://") and (listed := self._listed(tokens, time)):
            return listed
        if not self.price:
            return None
        read, written, *of_cache = self.price
        total = tokens["input_tokens"] * read + tokens["output_tokens"] * written
        for kind, price in zip(("cached_tokens", "cache_write_tokens"), of_cache, strict=False):
            if price:  # They are among the input tokens, and 0 means that it is not known.
                total += tokens.get(kind, 0) * (price - read)
        return float(total / 1e6)

    def _listed(self, tokens: Mapping[str, Any], time: float) -> float:
        """Ask the library, and return 0 for a model that it lacks or has with no price."""
        from genai_prices import Usage, calc_price  # This import takes a quarter of a second.

        usage = Usage(
            input_tokens=tokens["input_tokens"],
            output_tokens=tokens["output_tokens"],
            cache_read_tokens=tokens.get("cached_tokens", 0),
            cache_write_tokens=tokens.get("cache_write_tokens", 0),
        )
        when = datetime.fromtimestamp(time, UTC)
        server = _LIBRARY_NAMES.get(self.server, self.server)
        where: Any = {"provider_api_url" if "://" in server else "provider_id": server}
        with contextlib.suppress(LookupError, ValueError):
            found = calc_price(usage, self.model, genai_request_timestamp=when, **where)
            # The library takes any name with `openai` in it for OpenAI's.
            if "://" in server or found.provider.id == server:
                return float(found.total_price)
        return 0

    @property
    def problem(self) -> str | None:
        """The reason why no limit on cost can be kept, if the price is unknown."""
        if self.cost({"input_tokens": 1, "output_tokens": 1}, datetime.now().timestamp()) is None:
            return (
                f"the price of {self.model} is unknown, so a limit on cost cannot be kept. Give "
                "--price IN,OUT in US dollars for a million tokens; 0,0 if it is free"
            )
        return None


def parse_price(text: str) -> tuple[float, ...]:
    """Read `IN,OUT`, which the prices of reading and writing the cache may follow."""
    with contextlib.suppress(ValueError):
        prices = tuple(map(float, text.split(",")))
        if len(prices) in (2, 4) and all(0 <= price < math.inf for price in prices):
            return prices
    raise UsageError(
        f"--price takes IN,OUT in US dollars for a million tokens, like 0.5,1.5; not {text!r}"
    )


def dollars(amount: float) -> str:
    """Write a sum of money, with enough digits that a small one does not show as nothing."""
    digits = 2 if amount == 0 or amount >= 0.1 else 1 - math.floor(math.log10(amount))
    text = f"{amount:,.{digits}f}"
    return f"${text.removesuffix('0') if digits > 2 else text}"


def _without_secrets(url: str) -> str:
    scheme, slashes, rest = url.partition("?")[0].partition("://")
    authority, slash, path = rest.partition("/")
    return scheme + slashes + authority.rpartition("@")[2] + slash + path
