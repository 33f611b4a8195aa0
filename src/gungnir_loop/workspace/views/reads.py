"""Which of a view's files a command opened. Linux tells, through inotify."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

from gungnir_loop.workspace.generated import BYTECODE

_OPENED, _OVERFLOWED, _A_FOLDER, _NO_FOLLOWING = 0x20, 0x4000, 0x40000000, 0x2000000
_HEADER = struct.Struct("iIII")


class Reads:
    """Watches these folders of `tree` from now until `finish`."""

    def __init__(self, tree: Path, prefixes: Iterable[str]) -> None:
        libc = ctypes.CDLL(None)
        self._descriptor = -1
        if sys.platform == "linux":
            self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watched: dict[int, str] = {}
        self._sees_all = self._descriptor >= 0
        for prefix in prefixes if self._sees_all else ():
            for each in (prefix, f"{prefix}{BYTECODE}/"):
                path = os.fsencode(f"{tree}/{each}"[:-1])
                watch = libc.inotify_add_watch(self._descriptor, path, _OPENED | _NO_FOLLOWING)
                self._watched[watch] = each
                self._sees_all &= watch >= 0 or each != prefix

    def finish(self) -> frozenset[str] | None:
        """Return the opened files, or None if some went unseen. Bytecode stands for its source."""
        if self._descriptor < 0:
            return None
        with os.fdopen(self._descriptor, "rb", buffering=0) as stream:
            # Not `readall`: the kernel refuses a read that has no room for a whole event.
            events = b"".join(iter(lambda: stream.read(1 << 16), None))
        opened, at = set(), 0
        while at < len(events):
            watch, mask, _, length = _HEADER.unpack_from(events, at)
            at += _HEADER.size + length
            if mask & _OVERFLOWED:
                return None
            if mask & _OPENED and not mask & _A_FOLDER:
                prefix, name = self._watched[watch], os.fsdecode(events[at - length : at])
                if prefix.endswith(f"{BYTECODE}/"):
                    prefix, name = prefix[: -len(BYTECODE) - 1], f"{name.partition('.')[0]}.py"
                opened.add(prefix + name.rstrip("\0"))
        return frozenset(opened) if self._sees_all else None
