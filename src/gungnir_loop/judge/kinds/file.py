"""The `file` check: a path exists, is absent, or has some content."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from anyio import to_thread

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.contract.patterns import parse_path
from gungnir_loop.contract.tables import parse_setting
from gungnir_loop.workspace.scanner import MAX_READ_BYTES


class File(CheckKind):
    key = "file"
    options: ClassVar[Mapping[str, type]] = {"contains": str, "sha256": str, "absent": bool}

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        parse_setting("file", parse_path, settings["file"])
        if set("*?") & set(settings["file"]):
            raise ValueError("file: takes one path and no wildcard; use a `run` check for many")
        if settings.get("absent") and settings.keys() & {"contains", "sha256"}:
            raise ValueError("absent: an absent file has no content; remove contains and sha256")
        digest = settings.get("sha256", "0" * 64).lower()
        if len(digest) != 64 or digest.strip("0123456789abcdef"):
            raise ValueError("sha256: must be 64 hex digits, as sha256sum prints them")
        return settings

    def describe(self, settings: Settings) -> str:
        demands = [f"contains {settings['contains']!r}"] if "contains" in settings else []
        demands += [f"has sha256 {settings['sha256']}"] if "sha256" in settings else []
        plain = "is absent" if settings.get("absent") else "exists"
        return f"{settings['file']} {' and '.join(demands) or plain}"

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        path = settings["file"]
        if settings.get("absent"):
            return _absent(path, context)
        try:
            content = await context.read(path)
        except OSError as error:
            if _is_too_large_to_read(context.root, path):
                return await _judge_large(settings, context.root / path)
            status = Status.INCONCLUSIVE if isinstance(error, PermissionError) else Status.FAIL
            return Result(status, error.strerror or str(error))
        digest = hashlib.sha256(content).hexdigest()
        if settings.get("sha256", digest).lower() != digest:
            return Result(Status.FAIL, f"its sha256 is {digest}")
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if settings.get("contains", "").replace("\r\n", "\n") not in text:
            return Result(Status.FAIL, f"it does not contain {settings['contains']!r}")
        return Result(Status.PASS, f"sha256 {digest[:12]}")


def _absent(path: str, context: CheckContext) -> Result:
    """Pass if nothing is at the path, and be inconclusive if its folder cannot be read."""
    if context.stamp(path) is not None:
        return Result(Status.FAIL, "it exists, and must be absent")
    try:
        (context.root / path).lstat()
    except PermissionError:
        return Result(Status.INCONCLUSIVE, "a folder on its path cannot be read")
    except OSError:
        pass
    return Result(Status.PASS, "absent")


def _is_too_large_to_read(root: Path, path: str) -> bool:
    try:
        file = (root / path).resolve()
        return file.is_relative_to(root) and file.is_file() and file.stat().st_size > MAX_READ_BYTES
    except (OSError, RuntimeError):  # A loop of links raises `RuntimeError`.
        return False


async def _judge_large(settings: Settings, file: Path) -> Result:
    """Judge a file that is too large to read whole, by its digest if one is asked for.

    `contains` cannot be checked, so it makes the result inconclusive.
    """
    summary = "it exists"
    if "sha256" in settings:
        digest = await to_thread.run_sync(_sha256, file, abandon_on_cancel=True)
        if digest != settings["sha256"].lower():
            return Result(Status.FAIL, f"its sha256 is {digest}")
        summary = f"sha256 {digest[:12]}"
    if "contains" in settings:
        limit = f"{MAX_READ_BYTES >> 20} MiB"
        return Result(Status.INCONCLUSIVE, f"`contains` reads at most {limit}; use `run` with grep")
    return Result(Status.PASS, summary)


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
