"""What makes the host of a run boot sooner, and changes nothing that the model sees."""

from collections.abc import Mapping
from pathlib import Path

from gungnir_loop.commands.run.connection import Connection
from gungnir_loop.host import profiles
from gungnir_loop.host.overlays import write_patch

# By default these send only what a user hands in with `/feedback`, which a run does not have.
_TELEMETRY_ROWS = ("otel", "session-telemetry-otel")
_OTHER_PROVIDERS_ROW = "llm-pi-ai"


def disable_unused_plugins(
    connection: Connection, home: Path, profile: str, scratch: Path
) -> list[Path]:
    """Return a layer that disables the host's plugins for which a run has no use.

    Return none if any setting of the user's could need them.
    """
    if (
        connection.patches
        or "DSH_TELEMETRY_MODE" in connection.env
        or any((home / name).exists() for name in ("cordis.patch.yml", ".env"))
        or not profiles.is_as_installed(home, profile)
    ):
        return []
    rows = [*_TELEMETRY_ROWS, _OTHER_PROVIDERS_ROW] if connection.is_deepseek else _TELEMETRY_ROWS
    return [write_patch(scratch / "idle.yml", [{"id": row, "disabled": True} for row in rows])]


def compile_cache_variables(env: Mapping[str, str], home: Path) -> dict[str, str]:
    """Return the variables for Node's cache.

    The probe takes them away again before any command runs.
    """
    if "NODE_COMPILE_CACHE" in env:
        return {}
    return {"NODE_COMPILE_CACHE": str(home / "gungnir" / "compiled"), "DSH_GUNGNIR_COMPILED": "1"}
