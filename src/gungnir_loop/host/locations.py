"""Where the host, its home and our files for it are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries these inside the package; a checkout has them at its root.
_ASSETS = _PACKAGE if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parents[1]
BUNDLES = _ASSETS / "bundles"
PATCHES = _ASSETS / "patches"
# Names the file in which `gungnir run` hands over its contract. The host keeps `DSH_` variables
# from the model's commands, and refuses them in a workspace's `.env`.
GIVEN_CONTRACT_VARIABLE = "DSH_GUNGNIR_ORDER"


def host_command() -> list[str]:
    """Return the command that starts the host which came with Gungnir."""
    from deepseek_harness_runtime import (  # type: ignore[import-untyped]
        resolve_bundled_launch_args,
    )

    return list(resolve_bundled_launch_args())
