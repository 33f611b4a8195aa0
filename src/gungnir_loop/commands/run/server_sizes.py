"""The context and the reply length of an OpenAI-compatible server, and the settings that fit."""

import json
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from gungnir_loop.errors import UsageError

_ASSUMED_CONTEXT = 131_072
_LONGEST_DEFAULT_OUTPUT = 8192
_HOST_PROMPT = 6000  # its instructions and tools
_LEAST_HISTORY = 3000
# The adapter keeps this much of a context unused, and cuts replies down to one token to do so.
_ADAPTER_MARGIN = 4096
_ASKING_SECONDS = 3
_LARGEST_PAGE = 1 << 22


class Sizes(NamedTuple):
    """In tokens."""

    context: int
    output: int

    @classmethod
    def of(cls, context: int | None, output: int | None) -> "Sizes":
        context = context or _ASSUMED_CONTEXT
        return cls(context, output or max(min(context // 8, _LONGEST_DEFAULT_OUTPUT), 1))

    @property
    def spare(self) -> int:
        """For the error in the host's estimates, and for its request to compact."""
        return self.context // 16

    @property
    def history(self) -> int:
        return self.context - _HOST_PROMPT - self.output - self.spare

    def variables(self) -> dict[str, str]:
        """What `patches/openai-compatible.yml` reads."""
        return {
            "DSH_GUNGNIR_CONTEXT": str(self.context + _ADAPTER_MARGIN),
            "DSH_GUNGNIR_MAX_OUTPUT": str(self.output),
        }

    def compaction(self) -> dict[str, Any]:
        """A patch entry: compact when the history is full, and keep a quarter of it at most."""
        budget = self.context + _ADAPTER_MARGIN - self.output
        config = {
            "headroomTokens": _ADAPTER_MARGIN + self.spare,
            "retainRatio": min(round(self.history / 4 / budget, 6), 0.16),
            "maxTokens": self.output,
        }
        return {"id": "compaction-basic", "config": config}


def usable_sizes(context: int | None, output: int | None, source: str) -> Sizes:
    """`source` says where the context's size comes from."""
    sizes = Sizes.of(context, output)
    if sizes.history >= _LEAST_HISTORY:
        return sizes
    least = (_HOST_PROMPT + (output or 0)) // 1000 * 1000
    while Sizes.of(least, output).history < _LEAST_HISTORY:
        least += max(1000, least // 100_000 * 1000)
    replies = f" and replies {output:,} (--max-output)" if output else ""
    raise UsageError(
        f"a context of {sizes.context:,} tokens ({source}) is too small: the host's own prompt "
        f"takes about {_HOST_PROMPT:,}{replies}. The least that works is {least:,}"
    )


def stated_context(base_url: str, model: str, key: str | None) -> int | None:
    """vLLM states it in its list of models, and llama.cpp among its properties."""
    base_url = base_url.rstrip("/")
    match _get(f"{base_url}/models", key):
        case {"data": list(cards)}:
            pass
        case _:
            return None
    for card in cards:
        match card:
            case {"id": name, "max_model_len": int(size)} if name == model and size > 0:
                return size
            case {"owned_by": "llamacpp"}:
                props = f"{base_url.removesuffix('/v1')}/props?{urlencode({'model': model})}"
                match _get(props, key):
                    case {"default_generation_settings": {"n_ctx": int(size)}} if size > 0:
                        return size
                return None
    return None


def _get(url: str, key: str | None) -> object:
    """None for any trouble: the first request will name it. The key follows no redirect."""
    import http.client  # slow to import, and only `--base-url` needs it

    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        with closing(kind(parts.netloc, timeout=_ASKING_SECONDS)) as connection:
            connection.request("GET", f"{parts.path}?{parts.query}".rstrip("?"), headers=headers)
            return json.loads(connection.getresponse().read(_LARGEST_PAGE))
    except (OSError, ValueError, http.client.HTTPException):
        return None
