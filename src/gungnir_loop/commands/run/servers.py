"""`MODEL@URL`, and the variable that holds each server's key."""

import re
from urllib.parse import urlsplit

from gungnir_loop.errors import UsageError

KEY_VARIABLE = "GUNGNIR_API_KEY"
_PORTS = {"http": 80, "https": 443}


def split_model(name: str) -> tuple[str, str | None]:
    """The model and its server, if it names one. A model's own name may have an `@` in it."""
    if "://" not in name:
        return name, None
    model, url = found.groups() if (found := re.fullmatch(r"(.*?)@(\w+://.*)", name)) else ("", "")
    if not model.strip() or origin_of(url) is None:
        raise UsageError(f"{name!r} is not MODEL@URL, like qwen3@http://localhost:11434/v1")
    if urlsplit(url).username is not None:
        raise UsageError(f"the address of {model} holds a login; put its key in a variable")
    return model, url


def origin_of(url: str) -> tuple[str, str, int] | None:
    """None for what is no HTTP address."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def key_variable(url: str) -> str | None:
    """No two servers share one, so that a look-alike address gets no key."""
    scheme, host, port = origin_of(url) or ("", "", 0)
    if not re.fullmatch(r"[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*", host):
        return None
    name = host.upper().replace("-", "__").replace(".", "_")
    if (scheme, port) == ("https", 443):
        return None if re.search(r"\.https?\.\d+$", host) else f"{KEY_VARIABLE}_{name}"
    return f"{KEY_VARIABLE}_{name}_{scheme.upper()}_{port}"
