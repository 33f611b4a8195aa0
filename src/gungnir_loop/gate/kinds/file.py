"""The `file` check: a path exists, is absent, or has some content."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.gate.contract.patterns import parse_path
from gungnir_loop.gate.contract.tables import vetted


class File(CheckKind):
    key = "file"
    options: ClassVar[Mapping[str, type]] = {"contains": str, "sha256": str, "absent": bool}

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        vetted("file", parse_path, settings["file"])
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
            if context.stamp(path) is None:
                return Result(Status.PASS, "absent")
            return Result(Status.FAIL, "it exists, and must be absent")
        try:
            content = await context.read(path)
        except OSError as error:
            return Result(Status.FAIL, error.strerror or str(error))
        digest = hashlib.sha256(content).hexdigest()
        if settings.get("sha256", digest).lower() != digest:
            return Result(Status.FAIL, f"its sha256 is {digest}")
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if settings.get("contains", "").replace("\r\n", "\n") not in text:
            return Result(Status.FAIL, f"it does not contain {settings['contains']!r}")
        return Result(Status.PASS, f"sha256 {digest[:12]}")
