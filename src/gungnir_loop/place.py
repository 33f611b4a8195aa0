"""Where a command works: the workspace, the home and the environment, which travel together."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import attrs

from gungnir_loop.home import default_home


def wants_background_baseline(env: Mapping[str, str]) -> bool:
    """Tell whether a suite's baseline may run while the model is at work."""
    return env.get("GUNGNIR_BACKGROUND_BASELINE") != "0"


def _resolved(path: Path) -> Path:
    return path.resolve()


@attrs.frozen
class Place:
    root: Path = attrs.field(converter=_resolved)
    """The workspace."""
    home: Path = attrs.field(converter=_resolved)
    env: Mapping[str, str] = attrs.field(repr=False)

    @classmethod
    def of(cls, cwd: str | os.PathLike[str] | None, env: Mapping[str, str] | None) -> Self:
        """Build a place from the API's keywords. Those that are left out are this process's."""
        env = os.environ if env is None else env
        return cls(Path(cwd or "."), default_home(env), env)
