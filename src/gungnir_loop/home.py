"""The folder that holds the host's sessions and our records."""

import os
from collections.abc import Mapping
from pathlib import Path


def default_home(environ: Mapping[str, str] = os.environ) -> Path:
    """`DSH_HOME`, else the user's data folder."""
    if chosen := environ.get("DSH_HOME", "").strip():
        return Path(chosen).expanduser().resolve()
    import platformdirs  # the sidecar is told its home and never pays for this

    return platformdirs.user_data_path("gungnir-loop")
