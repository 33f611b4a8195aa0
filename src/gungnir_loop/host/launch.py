"""Runs the host as a child that reports to us and cannot outlive us."""

import contextlib
import json
import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from gungnir_loop.errors import GungnirError
from gungnir_loop.host import profiles
from gungnir_loop.host.locations import BUNDLES, host_command
from gungnir_loop.host.overlays import write_patch
from gungnir_loop.host.providers import how_to_choose
from gungnir_loop.sandbox import backends, keeper
from gungnir_loop.text import one_line

DEEPSEEK = "deepseek-official"
_BOOT_SECONDS = 120
_LONGEST_GAP = 2  # A longer one between two reads is ours: a Ctrl-Z, or work of our own.
_PERMISSION_MODES = ("read-only", "workspace-write", "danger-full-access")
_NODE_NOISE = re.compile(
    rb"\s+at .*:\d+|\s+at .*\(<anonymous>\)|Node\.js v|file:///snapshot/|\s+throw |\s+\^$"
)


def permission_mode_problem(env: Mapping[str, str]) -> str | None:
    """Name an unknown `DSH_PERMISSION_MODE`, with which the host would offer no shell or files."""
    mode = env.get("DSH_PERMISSION_MODE")
    if mode is None or mode in _PERMISSION_MODES:
        return None
    return f"DSH_PERMISSION_MODE is {mode!r}; unset it, or use {', '.join(_PERMISSION_MODES)}"


class HostFacts(NamedTuple):
    """What the booted host says of itself."""

    driver: str | None
    sandbox_mode: str | None
    sandbox_trouble: str | None
    key_missing: bool
    provider: str | None = None
    model: str | None = None

    @classmethod
    def from_message(cls, message: Mapping[str, Any]) -> Self:
        from gungnir_loop.host.channel import from_wire  # slow to import before the host starts

        return cls(**from_wire({key: value for key, value in message.items() if key != "type"}))

    @property
    def sandbox_problem(self) -> str | None:
        """Say why commands cannot be confined, with the cure, or return None."""
        if self.sandbox_trouble is None:
            return None
        return backends.why_no_backend(os.environ, [Path.cwd()]) or (
            f"the host's sandbox ({self.sandbox_mode}) cannot be used on this machine: "
            f"{one_line(self.sandbox_trouble, 200)}; to run commands unconfined, add --no-sandbox"
        )

    @property
    def key_problem(self) -> str | None:
        """Say that the model's key is missing, with the cure, or return None."""
        cure = f"Export DEEPSEEK_API_KEY, or {how_to_choose(os.environ)}"
        return f"there is no API key for DeepSeek. {cure}" if self.key_missing else None


class HostProcess:
    """A running host. As a headless app it waits until `give_task` closes its standard input."""

    def __init__(
        self,
        profile: str,
        patches: Sequence[Path],
        arguments: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        holds: Sequence[int] = (),
        spared: Sequence[str] = (),
        entering: Sequence[str] = (),
    ) -> None:
        """Start the host. All that it starts ends with it, but for commands that match `spared`.

        It inherits the descriptors in `holds`, and `entering` is the command that it runs under.
        """
        self.was_frozen = False
        """It stopped responding, and was killed for that."""
        patterns = [pattern for pattern in spared if "\0" not in pattern]
        kept = [sys.executable, "-I", "-S", keeper.__file__, str(os.getpid()), str(len(patterns))]
        command = [*entering, *kept, *patterns, *host_command(), "--profile", profile]
        self._interrupted = False
        with contextlib.ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gungnir-")))
            probe = {"id": "gungnir-probe", "name": str(BUNDLES / "gungnir-probe" / "index.mjs")}
            patches = [*patches, write_patch(scratch / "probe.yml", [{"insert": [probe]}])]
            layers = [argument for patch in patches for argument in ("--patch", str(patch))]
            self._reports, theirs = socket.socketpair()
            cleanup.enter_context(self._reports)
            with theirs:
                self._process = cleanup.enter_context(
                    subprocess.Popen(
                        [*command, *layers, *arguments],
                        cwd=cwd,
                        env={**env, "DSH_GUNGNIR_CALLER_FD": str(theirs.fileno())},
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.PIPE,
                        bufsize=0,
                        pass_fds=[theirs.fileno(), *holds],
                        start_new_session=True,  # a Ctrl-C reaches it once, through us
                    )
                )
            cleanup.callback(self._stop)
            try:
                profiles.require_supported_host()  # slow, so it is asked while the host loads
            except GungnirError:
                self._process.send_signal(keeper.KILL_THE_CHILD)
                raise
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def give_task(self, task: str) -> None:
        """Write the task to the host's standard input, and close that."""
        assert self._process.stdin is not None
        unsent = memoryview(task.encode("utf-8", "replace"))
        with contextlib.suppress(BrokenPipeError), self._process.stdin as stream:
            while unsent:
                unsent = unsent[stream.write(unsent) :]

    def interrupt(self) -> None:
        """Ask the host to close its log and leave. Asked again, it does not wait for the log."""
        if self._interrupted:
            self._process.send_signal(signal.SIGINT)
        self._interrupted = True
        with contextlib.suppress(OSError):
            self._reports.send(b"cancel\n")

    def wait(self) -> int:
        return self._process.wait()

    def messages(
        self, patience: Callable[[float], float] = lambda _: _BOOT_SECONDS
    ) -> Iterator[dict[str, Any]]:
        """Yield the probe's reports and the app's JSON lines, and other lines as `stderr` messages.

        A host is killed if it has been frozen for `patience(seconds from its boot to the freeze)`.
        """
        booted, running, frozen = False, 0.0, 0.0
        for gap, message in self._timed_messages():
            running += gap if booted else 0
            frozen += gap
            if message is not None and message["type"] != "stderr":  # Python writes there too
                booted, frozen = booted or message["type"] == "facts", 0
            if message is not None and message["type"] != "alive":
                yield message
            allowed = patience(running - frozen) if booted else _BOOT_SECONDS
            if frozen > max(0 if self._interrupted else allowed, keeper.SHUTDOWN_SECONDS):
                self.was_frozen = True
                self._process.send_signal(keeper.KILL_THE_CHILD)

    def _timed_messages(self) -> Iterator[tuple[float, dict[str, Any] | None]]:
        """Yield each message, or None for a silent second, with the time since the last yield."""
        last_read = time.monotonic()
        for message in self._read_messages():
            before, last_read = last_read, time.monotonic()
            yield min(last_read - before, _LONGEST_GAP), message

    def _read_messages(self) -> Iterator[dict[str, Any] | None]:
        """Yield a message for each line of the host's output, reports and errors, to the end.

        It yields None after each second of silence.
        """
        with selectors.DefaultSelector() as selector:
            for source in (self._process.stdout, self._reports, self._process.stderr):
                assert source is not None
                selector.register(source, selectors.EVENT_READ, bytearray())
            while selector.get_map():
                # A process that the host left behind may hold a pipe open for ever.
                ended = self._process.poll() is not None
                ready = selector.select(0 if ended else 1)
                if ended and not ready:
                    return
                if not ready:
                    yield None
                for key, _ in ready:
                    received = _receive(key.fd)
                    if not received:
                        selector.unregister(key.fileobj)
                    key.data.extend(received or b"\n")
                    *lines, key.data[:] = key.data.split(b"\n")
                    structured = key.fileobj is not self._process.stderr
                    useful = (line for line in lines if line and not _NODE_NOISE.match(line))
                    yield from (_parse_line(line, structured) for line in useful)

    def _stop(self) -> None:
        if self._process.poll() is None:
            self.interrupt()
            try:
                self._process.wait(keeper.SHUTDOWN_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.send_signal(keeper.KILL_THE_CHILD)


def _receive(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except ConnectionError:
        return b""


def _parse_line(line: bytes, structured: bool) -> dict[str, Any]:
    text = line.decode("utf-8", "replace")
    with contextlib.suppress(ValueError):
        if structured and isinstance(message := json.loads(text), dict) and "type" in message:
            return message
    return {"type": "stderr", "text": text}
