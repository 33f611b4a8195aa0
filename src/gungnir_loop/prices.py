"""What a model's tokens cost, in US dollars. Nothing here asks the network."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from gungnir_loop.errors import UsageError

PRICE_VARIABLE = "DSH_GUNGNIR_PRICE"
_DEEPSEEK = ("deepseek-official", "deepseek")  # the host's name for it, and the library's
OPENAI_COMPATIBLE = "openai-compatible"


class Tariff(NamedTuple):
    """All that a reply's price depends on, but for its tokens and its time."""

    model: str
    server: str
    """An address, or else the host's name for the provider."""
    price: Sequence[float] | None = None
    """Input and output by the million, for a model that the library lacks."""

    @classmethod
    def in_host(cls, provider: str, model: str, env: Mapping[str, str]) -> "Tariff":
        url = env.get("DSH_GUNGNIR_BASE_URL", "") if provider == OPENAI_COMPATIBLE else ""
        given = env.get(PRICE_VARIABLE)
        return cls(model, _without_secrets(url) or provider, parse_price(given) if given else None)

    def cost(self, tokens: Mapping[str, Any], time: float) -> float | None:
        """`tokens` are as in the ledger's record of a reply. None if the price is unknown."""
        read, written = tokens["input_tokens"], tokens["output_tokens"]
        if not self.server.startswith("http://") and (listed := self._listed(tokens, time)):
            return listed
        return (read * self.price[0] + written * self.price[1]) / 1e6 if self.price else None

    def _listed(self, tokens: Mapping[str, Any], time: float) -> float:
        """0 for a model that the library lacks, or has with no price."""
        from genai_prices import Usage, calc_price  # takes a quarter of a second

        usage = Usage(
            input_tokens=tokens["input_tokens"],
            output_tokens=tokens["output_tokens"],
            cache_read_tokens=tokens.get("cached_tokens", 0),
            cache_write_tokens=tokens.get("cache_write_tokens", 0),
        )
        when, server = datetime.fromtimestamp(time, UTC), self.server.replace(*_DEEPSEEK)
        where: Any = {"provider_api_url" if "://" in server else "provider_id": server}
        with contextlib.suppress(LookupError, ValueError):
            found = calc_price(usage, self.model, genai_request_timestamp=when, **where)
            # The library takes any name with `openai` in it for OpenAI's.
            if "://" in server or found.provider.id == server:
                return float(found.total_price)
        return 0

    @property
    def problem(self) -> str | None:
        """Why no limit on cost can be kept."""
        if self.cost({"input_tokens": 1, "output_tokens": 1}, datetime.now().timestamp()) is None:
            return (
                f"the price of {self.model} is unknown, so a limit on cost cannot be kept. Give "
                "--price IN,OUT in US dollars for a million tokens; 0,0 if it is free"
            )
        return None


def parse_price(text: str) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        read, written = map(float, text.split(","))
        if 0 <= read < math.inf and 0 <= written < math.inf:
            return read, written
    raise UsageError(
        f"--price takes IN,OUT in US dollars for a million tokens, like 0.5,1.5; not {text!r}"
    )


def dollars(amount: float) -> str:
    """A small sum is not rounded to nothing."""
    digits = 2 if amount == 0 or amount >= 0.1 else 1 - math.floor(math.log10(amount))
    text = f"{amount:,.{digits}f}"
    return f"${text.removesuffix('0') if digits > 2 else text}"


def _without_secrets(url: str) -> str:
    scheme, slashes, rest = url.partition("?")[0].partition("://")
    authority, slash, path = rest.partition("/")
    return scheme + slashes + authority.rpartition("@")[2] + slash + path
