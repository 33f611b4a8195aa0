"""Git LFS pointers and the objects that they name. `git-lfs` is a filter, so it is never run."""

import hashlib
import re
import shutil
import uuid
from pathlib import Path

from gungnir_loop.workspace.git.repository import Repository

POINTER = re.compile(
    rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:(?P<id>[0-9a-f]{64})\nsize [1-9]"
)
MAX_POINTER_BYTES = 1024


def storage_of(repository: Repository) -> Path:
    return repository.common / (repository.setting("lfs.storage") or "lfs")


def find_object(storage: Path, object_id: str) -> Path | None:
    """Return the file that holds this object, if the storage has it undamaged."""
    path = _object_path(storage, object_id)
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        return path if hashlib.file_digest(stream, "sha256").hexdigest() == object_id else None


def add_object(storage: Path, object_id: str, source: Path) -> None:
    """Copy a file into the LFS storage as the given object, atomically."""
    path = _object_path(storage, object_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        shutil.copyfile(source, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _object_path(storage: Path, object_id: str) -> Path:
    return storage / "objects" / object_id[:2] / object_id[2:4] / object_id
