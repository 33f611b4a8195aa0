"""What a view is to show, and the mounts that show it."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from gungnir_loop.workspace.tree import Entry


class Scene(NamedTuple):
    snapshot: str
    """A recent one. The ignored files come from the workspace as it is now."""
    taken_ns: int
    """When taking it began. A file that was written since then may differ from it."""
    instead: Mapping[str, Entry | None] = {}
    """Files to show in place of the snapshot's, or to leave out."""
    contents: Mapping[str, bytes] = {}
    """By id, the content of those that the store does not have."""
    renewed: Collection[str] = ()
    """Files that get a new time, so that every build tool reads them again."""
    with_output: bool = True
    """It has the ignored folders in which builds and coverage tools leave copies of the source."""


class Mount(NamedTuple):
    kind: Literal["bind", "read-only", "overlay"]
    source: Path
    """For an overlay, the user's folder, which is only read."""
    target: Path
    layer: Path | None = None
    """For an overlay: what is written goes to `upper` in this folder."""
