"""Writes a runner's results, a JSON object a line, as they come."""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Any

_KEPT_MESSAGE_CHARS = 1500
# Tests may patch these.
_write, _encode, _getpid = os.write, json.JSONEncoder().encode, os.getpid
_HERE = os.path.dirname(__file__)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class ReportFile:
    def __init__(self, folder: str, runner: str, root: str) -> None:
        name = f"{runner}.{os.urandom(6).hex()}"
        self._file = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._root, self._pid = root, _getpid()
        with open(os.path.join(_HERE, "request.json")) as stream:
            request = json.load(stream)
        self.only: list[str] | None = request["only"]
        self.goes_on: bool = request["goes_on"]
        self.repeated: list[str] = request["repeated"]
        self.repeats: int = request["repeats"]
        self.total: int | None = None
        self.is_cut_short = False
        atexit.register(self._report_modules_and_end)

    @classmethod
    def claim(cls, runner: str) -> ReportFile | None:
        """Open a report, unless an outer runner has. What tests start is not reported."""
        folder = os.environ.pop("GUNGNIR_TEST_REPORTS", "")
        root = os.environ.get("GUNGNIR_TEST_ROOT", "")
        scratch = os.path.dirname(os.path.dirname(__file__))
        for name in filter(os.environ.get, ("PATH", "PYTHONPATH")):
            entries = os.environ.pop(name).split(os.pathsep)
            kept = [entry for entry in entries if not entry.startswith(scratch)]
            os.environ.update({name: os.pathsep.join(kept)} if kept else {})
        inside = (os.getcwd() + os.sep).startswith(root + os.sep)
        return cls(folder, runner, root) if folder and inside else None

    def relative(self, path: str) -> str:
        """Return the path from the workspace's root, or nothing if it lies outside."""
        relative = os.path.relpath(path, self._root)
        return "" if relative.startswith("..") else relative

    def add(self, test: str, outcome: str, message: str = "", **fields: str) -> None:
        fields.update(id=test, outcome=outcome)
        if message:
            fields["message"] = message[:_KEPT_MESSAGE_CHARS]
        self.add_all([fields])

    def add_all(self, lines: list[dict[str, Any]]) -> None:
        if _getpid() == self._pid:  # a test may fork
            _write(self._file, "".join(_encode(line) + "\n" for line in lines).encode())

    def _report_modules_and_end(self) -> None:
        """Report the modules that were loaded, and then mark the test run as ended.

        This runs at exit. It leaves out the standard library, and writes no end mark if the run
        was cut short.
        """
        lines: list[dict[str, Any]] = []
        for name, module in list(sys.modules.items()):
            try:
                file = object.__getattribute__(module, "__dict__")["__file__"]  # wakes no lazy one
            except (AttributeError, KeyError):
                continue
            if isinstance(file, str) and (
                "-packages" in file or not file.startswith((_STANDARD_LIBRARY, _HERE))
            ):
                lines.append({"id": name, "outcome": "loaded", "file": os.path.abspath(file)})
        if not self.is_cut_short:
            lines.append({"id": "", "outcome": "ended", "total": self.total})
        self.add_all(lines)
