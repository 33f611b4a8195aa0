"""OpenAI-compatible servers: their addresses, their keys, and the sizes that they can take."""

import json
import re
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from gungnir_loop.errors import UsageError

KEY_VARIABLE = "GUNGNIR_API_KEY"
_PORTS = {"http": 80, "https": 443}
_ASSUMED_CONTEXT = 131_072
_LONGEST_DEFAULT_OUTPUT = 8192
_HOST_PROMPT = 6000  # This covers its instructions and its tools.
_LEAST_HISTORY = 3000
# The adapter keeps this much of a context unused, and cuts replies down to one token to do so.
_ADAPTER_MARGIN = 4096
_ASKING_SECONDS = 3
_LARGEST_PAGE = 1 << 22


def split_model(name: str) -> tuple[str, str | None]:
    """Split `MODEL@URL` into its parts. A model's own name may have an `@` in it."""
    if "://" not in name:
        return name, None
    model, url = found.groups() if (found := re.fullmatch(r"(.*?)@(\w+://.*)", name)) else ("", "")
    if not model.strip() or origin_of(url) is None:
        raise UsageError(f"{name!r} is not MODEL@URL, like qwen3@http://localhost:11434/v1")
    if urlsplit(url).username is not None:
        raise UsageError(f"the address of {model} holds a login; put its key in a variable")
    return model, url


def origin_of(url: str) -> tuple[str, str, int] | None:
    """Return the scheme, host and port, or None if this is no HTTP address."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def key_variable(url: str) -> str | None:
    """Name the variable for this server's key. No look-alike address shares it."""
    scheme, host, port = origin_of(url) or ("", "", 0)
    if not re.fullmatch(r"[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*", host):
        return None
    name = host.upper().replace("-", "__").replace(".", "_")
    if (scheme, port) == ("https", 443):
        return None if re.search(r"\.https?\.\d+$", host) else f"{KEY_VARIABLE}_{name}"
    return f"{KEY_VARIABLE}_{name}_{scheme.upper()}_{port}"


def is_local(url: str) -> bool:
    """Tell whether the server is taken for the user's own, and not for a hosted service."""
    parts = urlsplit(url)
    return parts.scheme == "http" or parts.hostname in ("localhost", "127.0.0.1", "::1")


class Sizes(NamedTuple):
    """A model's context and its longest reply, in tokens."""

    context: int
    output: int

    @classmethod
    def of(cls, context: int | None, output: int | None) -> "Sizes":
        context = context or _ASSUMED_CONTEXT
        return cls(context, output or max(min(context // 8, _LONGEST_DEFAULT_OUTPUT), 1))

    @property
    def spare(self) -> int:
        """The room kept for errors in the host's estimates, and for its request to compact."""
        return self.context // 16

    @property
    def history(self) -> int:
        return self.context - _HOST_PROMPT - self.output - self.spare

    def variables(self) -> dict[str, str]:
        """Return the variables that `patches/openai-compatible.yml` reads."""
        return {
            "DSH_GUNGNIR_CONTEXT": str(self.context + _ADAPTER_MARGIN),
            "DSH_GUNGNIR_MAX_OUTPUT": str(self.output),
        }

    def compaction(self) -> dict[str, Any]:
        """Return a patch entry that compacts a full history, and keeps a quarter at most."""
        budget = self.context + _ADAPTER_MARGIN - self.output
        config = {
            "headroomTokens": _ADAPTER_MARGIN + self.spare,
            "retainRatio": min(round(self.history / 4 / budget, 6), 0.16),
            "maxTokens": self.output,
        }
        return {"id": "compaction-basic", "config": config}


def usable_sizes(context: int | None, output: int | None, source: str) -> Sizes:
    """Fill in the defaults, and refuse too small a context. `source` says who stated it."""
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
    """Ask for the context, which vLLM lists with its models and llama.cpp as a property."""
    base_url = base_url.rstrip("/")
    match _get_json(f"{base_url}/models", key):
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
                match _get_json(props, key):
                    case {"default_generation_settings": {"n_ctx": int(size)}} if size > 0:
                        return size
                return None
    return None


def _get_json(url: str, key: str | None) -> object:
    """Fetch a page, following no redirect. Any trouble gives None: the first request names it."""
    import http.client  # This is slow to import, and only `--base-url` needs it.

    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        with closing(kind(parts.netloc, timeout=_ASKING_SECONDS)) as connection:
            connection.request("GET", f"{parts.path}?{parts.query}".rstrip("?"), headers=headers)
            return json.loads(connection.getresponse().read(_LARGEST_PAGE))
    except (OSError, ValueError, http.client.HTTPException):
        return None
