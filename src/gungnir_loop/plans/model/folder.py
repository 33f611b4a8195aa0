"""A plan's folder. The model can write there and we are outside its sandbox: no link is taken."""

import contextlib
import errno
import os
import re
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

import attrs

from gungnir_loop.errors import GungnirError, UsageError

PLAN_FILE = "plan.toml"
DRAFTS = ".gungnir-*.tmp"
_NAME = re.compile(r"[^\W_][\w.-]{0,63}")
_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def parse_name(name: object) -> str:
    """Return the id of a plan or stage, or raise `ValueError` if it cannot be part of a path."""
    if isinstance(name, str) and _NAME.fullmatch(name) and len(name.encode()) <= 128:
        return name
    raise ValueError(
        f"{name!r} is no id; use up to 64 letters, digits, '.', '_' and '-', like \"new-kernel\""
    )


@attrs.frozen
class Folder:
    """The folder `docs/changes/ID/`, which holds a plan and the files written beside it."""

    workspace: Path
    plan_id: str

    def __attrs_post_init__(self) -> None:
        try:
            parse_name(self.plan_id)
        except ValueError as error:
            raise UsageError(str(error)) from error

    @property
    def prefix(self) -> str:
        return f"docs/changes/{self.plan_id}/"

    def names(self) -> list[str]:
        """Return the names in the folder, or none if it does not exist."""
        with contextlib.suppress(FileNotFoundError), self._opened() as folder:
            return sorted(os.listdir(folder))  # noqa: PTH208
        return []

    def read(self, name: str, limit: int) -> bytes | None:
        """Read a regular file, or return None if there is none.

        It reads `limit` bytes at most, and one more to show that the file is longer.
        """
        try:
            with self._opened() as folder:
                descriptor = os.open(name, _NO_LINK, dir_fd=folder)
        except OSError:
            return None
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return None
            with os.fdopen(descriptor, "rb", closefd=False) as stream:
                return stream.read(limit + 1)
        finally:
            os.close(descriptor)

    def write(self, name: str, content: bytes) -> None:
        """Write a file atomically, so that neither a reader nor a kill meets half of it.

        A link of that name is replaced.
        """
        if self.read(name, len(content)) == content:
            return
        draft = DRAFTS.replace("*", uuid.uuid4().hex)
        try:
            with self._opened(create=True) as folder:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(draft, flags, 0o666, dir_fd=folder), "wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError as error:
            self.remove(draft)
            raise GungnirError(
                f"{self.prefix}{name} cannot be written ({error.strerror}), so the plan is not "
                "ready to hand over; clear the way and give the command again"
            ) from error

    def remove(self, name: str) -> None:
        """Remove a file or a link if it is there, and leave a folder alone."""
        with contextlib.suppress(FileNotFoundError), self._opened() as folder:
            if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                os.unlink(name, dir_fd=folder)

    @contextlib.contextmanager
    def _opened(self, create: bool = False) -> Iterator[int]:
        """Yield a descriptor of the folder, which is reached through no link."""
        descriptor = os.open(self.workspace, os.O_RDONLY)
        try:
            for part in Path(self.prefix).parts:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                try:
                    inner = os.open(part, _NO_LINK | os.O_DIRECTORY, dir_fd=descriptor)
                except OSError as error:
                    if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                        raise
                    raise GungnirError(
                        f"{self.prefix}: {part!r} is a link or a file; make it a real folder"
                    ) from error
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)
