"""The small protocol by which a check gets to see a scene, and its usual implementation, a view."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

import anyio
import attrs
from anyio import to_thread

from gungnir_loop.workspace.scanning import Workspace
from gungnir_loop.workspace.views.reads import Reads
from gungnir_loop.workspace.views.scene import Mount, Scene
from gungnir_loop.workspace.views.view import View

POLL_SECONDS = 0.05


class SceneStage(Protocol):
    """All but `showing` is about the scene that is being shown, and blocks."""

    def showing(self, scene: Scene) -> AbstractAsyncContextManager[None]: ...

    @property
    def mounts(self) -> Sequence[Mount]:
        """For the executor."""

    def read(self, path: str) -> bytes: ...

    def stamp(self, path: str) -> object: ...

    def written(self) -> Mapping[str, str]:
        """What commands have `added`, `changed` or `removed`, of the files that are not ignored."""

    def watch_reads(self) -> Callable[[], frozenset[str] | None]:
        """What comes back gives the files that were opened since, or None if that is not known."""

    def copy_from_now_on(self, mounts: Iterable[Mount]) -> None: ...


@attrs.frozen
class ViewStage:
    view: View
    can_mount: Callable[[Sequence[Mount]], bool]

    @contextlib.asynccontextmanager
    async def showing(self, scene: Scene) -> AsyncIterator[None]:
        while not await to_thread.run_sync(self.view.take):  # noqa: ASYNC110
            await anyio.sleep(POLL_SECONDS)
        try:
            await to_thread.run_sync(self.view.fill, scene, self.can_mount)
            try:
                yield
            except Exception:
                self.view.require_room()
                raise
            self.view.require_room()
        finally:
            self.view.release()

    @property
    def mounts(self) -> Sequence[Mount]:
        return self.view.mounts

    def read(self, path: str) -> bytes:
        folder, within = self._place_of(path)
        return Workspace(folder).read(within)

    def stamp(self, path: str) -> object:
        folder, within = self._place_of(path)
        return Workspace(folder).stamp(within)

    def written(self) -> Mapping[str, str]:
        return self.view.written()

    def watch_reads(self) -> Callable[[], frozenset[str] | None]:
        return Reads(self.view.tree, self.view.shown).finish

    def copy_from_now_on(self, mounts: Iterable[Mount]) -> None:
        self.view.copy_from_now_on(mounts)

    def _place_of(self, path: str) -> tuple[Path, str]:
        *upper, last = self.view.places_of(path)
        return next((each for each in upper if Workspace(each[0]).stamp(each[1])), last)
