"""Patches that are laid over a profile for one run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gungnir_loop.host.locations import PATCHES

QUIET_REQUESTS = PATCHES / "quiet-requests.yml"
OPENAI_COMPATIBLE = PATCHES / "openai-compatible.yml"
NO_DEEPSEEK = PATCHES / "no-deepseek.yml"
STORED_KEYS = PATCHES / "stored-keys.yml"


def write_patch(path: Path, entries: Sequence[Mapping[str, Any]]) -> Path:
    """Write patch entries as JSON, which is YAML that keeps every value a plain value."""
    path.write_text(json.dumps(list(entries), ensure_ascii=False), encoding="utf-8")
    return path


def key_layers(env: Mapping[str, str]) -> list[Path]:
    """Return the patch that reads the host's stored keys, unless an exported key must win."""
    return [] if env.get("DEEPSEEK_API_KEY") else [STORED_KEYS]


def openai_compatible_env(base_url: str, model: str, key: str | None = None) -> dict[str, str]:
    """Return the variables that `OPENAI_COMPATIBLE` reads. The adapter insists on a key."""
    return {
        "DSH_GUNGNIR_BASE_URL": base_url,
        "DSH_GUNGNIR_MODEL": model,
        "GUNGNIR_API_KEY": key or "unused",
    }
