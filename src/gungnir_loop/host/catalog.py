"""What the host knows of each provider's models: their protocols, sizes, reasoning and prices.

A patch must fit its model before the host boots. So a host with no other plugin is asked for its
whole list once, and the answer is kept in the home.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from gungnir_loop.errors import GungnirError
from gungnir_loop.files import write_atomically
from gungnir_loop.home import require_writable
from gungnir_loop.host import profiles
from gungnir_loop.host.locations import BUNDLES, host_command
from gungnir_loop.host.overlays import write_patch
from gungnir_loop.text import one_line

REASONING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_ONLY_IF_LISTED = ("xhigh", "max")
_PACKAGE = "dsh-gungnir-catalog"
_ASKING_SECONDS = 120


class CatalogModel(NamedTuple):
    id: str
    api: str
    """The host's name for the protocol."""
    address: str
    context: int
    output: int
    inputs: Sequence[str]
    """`text`, and perhaps `image`."""
    levels: Mapping[str, str | None]
    """Its levels of reasoning, each with the provider's own word for it. Empty if it has none."""
    thinks_adaptively: bool
    price: tuple[float, ...]
    """US dollars for a million tokens: input, output, read from the cache, written to it."""

    @classmethod
    def from_host(cls, entry: Mapping[str, Any]) -> Self:
        """Build a model from one entry of the host's catalog."""
        words, cost = entry.get("thinkingLevelMap", {}), entry["cost"]
        levels = {
            level: words.get(level, None if level == "off" else level)
            for level in REASONING_LEVELS
            if words.get(level, level not in _ONLY_IF_LISTED)
        }
        return cls(
            id=entry["id"],
            api=entry["api"],
            address=entry["baseUrl"],
            context=entry["contextWindow"],
            output=entry["maxTokens"],
            inputs=entry["input"],
            levels=levels if entry["reasoning"] else {},
            thinks_adaptively=entry.get("compat", {}).get("forceAdaptiveThinking", False),
            price=tuple(cost[key] for key in ("input", "output", "cacheRead", "cacheWrite")),
        )


def models_of(provider: str, home: Path, env: Mapping[str, str]) -> list[CatalogModel]:
    """Return the provider's models. The first call in a home starts a host."""
    cache = home / "gungnir" / f"models-{profiles.supported_host()}.json"
    try:
        catalog = json.loads(cache.read_bytes())
    except (OSError, ValueError):
        require_writable(cache.parent)
        write_atomically(cache, answer := _ask_the_host(env))
        catalog = json.loads(answer)
    return [CatalogModel.from_host(entry) for entry in catalog[provider]]


def closest_model(name: str, models: Sequence[CatalogModel]) -> CatalogModel:
    """Return the model of that name, or else the newest of those whose names begin most like it."""

    def likeness(model: CatalogModel) -> tuple[bool, int, list[int]]:
        shared = len(os.path.commonprefix([name, model.id]))  # noqa: RUF071 (these are no paths)
        version = [int(number) for number in re.findall(r"(?<!\d)\d{1,2}(?!\d)", model.id)]
        return model.id == name, shared, version

    return max(models, key=likeness)


def _ask_the_host(env: Mapping[str, str]) -> bytes:
    """Start a bare host in a scratch home, and return its list of models as JSON.

    Raises `GungnirError` if it gives no list, or takes too long.
    """
    profiles.require_supported_host()
    with tempfile.TemporaryDirectory(prefix="gungnir-") as home:
        answer, profile = Path(home, "models.json"), profiles.profile_folder(Path(home), "catalog")
        shutil.copytree(
            BUNDLES / "gungnir-catalog",
            profile / "node_modules" / _PACKAGE,
            copy_function=shutil.copyfile,
        )
        manifest = {"dependencies": {_PACKAGE: "1.0.0"}, "dsh": {"profile": {"bundles": []}}}
        (profile / "package.json").write_text(json.dumps(manifest))
        row = {"id": "gungnir-catalog", "name": _PACKAGE, "config": {"file": str(answer)}}
        write_patch(profile / "cordis.patch.yml", [{"insert": [row]}])
        try:
            asked = subprocess.run(
                [*host_command(), "--profile", profile.name],
                cwd=home,
                env={**env, "DSH_HOME": home, "DSH_TELEMETRY_DISABLED": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_ASKING_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise GungnirError("the host did not list its models in time") from error
        if not answer.exists():
            raise GungnirError(f"the host did not list its models: {one_line(asked.stderr, 300)}")
        return answer.read_bytes()
