"""The program behind test_faults.py. It forks, which a test process with threads must not."""

import contextlib
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import anyio
from support.recorded_runs import Folder
from support.staging import in_place
from support.trees import picture, remove, scramble, write

import gungnir_loop
from gungnir_loop.commands.prune import prune
from gungnir_loop.commands.undo import undo
from gungnir_loop.workspace.journal import Journal, recover

# With the clock ahead of the files, no write has to wait for the next second.
time.time = lambda real=time.time: real() + 2
anyio.run(anyio.sleep, 0)  # so that no kill is spent on importing its backend
KILLS_PER_SCENE = 4


class Scene:
    """An old run, and then one that was killed and so keeps its snapshot."""

    def __init__(self, place, seed):
        self._played, self._kept = place / "played", place / "kept"
        remove(self._played)
        remove(self._kept)
        self.folder = folder = Folder(self._played)
        rng = random.Random(seed)
        scramble(folder.root, rng, 10)
        with folder.run():
            write(folder.root, {"bulk": rng.randbytes(60_000)})
        write(folder.root, {"bulk": rng.randbytes(60_000)})
        self.first = picture(folder.root)
        with folder.run(ends=False):
            write(folder.root, {"bulk": rng.randbytes(50_000)})
            scramble(folder.root, rng, 10)
        self.second = picture(folder.root)
        shutil.copytree(self._played, self._kept, symlinks=True)

    def reset(self):
        remove(self._played)
        shutil.copytree(self._kept, self._played, symlinks=True)

    def snapshot(self):
        self.folder.snapshots.take()

    def undo(self):
        undo(force=True, **self.folder.here)

    def prune(self):
        if warnings := prune(self.folder.home, 0).warnings:
            raise gungnir_loop.GungnirError(warnings[0])

    def swap(self):
        async def swap():
            async with (
                in_place(self.folder, self.folder.lock.snapshot) as files,
                files.restored(await files.changes()),
            ):
                pass

        anyio.run(swap)

    def recover(self):
        recover(self.folder.root, self.folder.home)

    def require_whole(self, operation):
        folder = self.folder
        self.recover()
        found = picture(folder.root)
        assert found == self.second or (operation == "undo" and found == self.first)
        with contextlib.closing(sqlite3.connect(folder.snapshots.store.path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        self.undo()
        assert picture(folder.root) == self.first
        undo(redo=True, **folder.here)
        assert picture(folder.root) == self.second


def in_child(work, kill_at):
    """Gives the number of points passed, or None if it was killed.

    A point is a call into the system or SQLite, or a few steps of SQLite's own program.
    """
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        points = 0

        def point():
            nonlocal points
            if (points := points + 1) == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

        def on_call(_frame, event, called):
            owner = type(getattr(called, "__self__", None)).__name__
            is_system = getattr(called, "__module__", "") == "posix" and called is not os.fspath
            if event == "c_call" and (is_system or owner in ("Connection", "BufferedWriter")):
                point()

        def connect(*arguments, connect=sqlite3.connect, **options):
            connection = connect(*arguments, **options)
            connection.set_progress_handler(point, 50)
            return connection

        sqlite3.connect = connect
        threading.setprofile(on_call)
        sys.setprofile(on_call)
        try:
            work()
            sys.setprofile(None)
            os.write(writer, b"%d" % points)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.close(writer)
    _, status = os.waitpid(child, 0)
    with os.fdopen(reader) as answer:
        return None if os.WIFSIGNALED(status) else int(answer.read())


def kill(operation, place, points):
    """Each scene is played once to count its points, then killed at a few of them.

    A kill that leaves a journal is followed by another, while that is being put right.
    """
    killed, rng = 0, random.Random(0)
    for seed in range(scenes := points // KILLS_PER_SCENE):
        scene = Scene(place, seed)
        work, folder = getattr(scene, operation), scene.folder
        total = in_child(work, None)
        for part in range(KILLS_PER_SCENE):
            scene.reset()
            # Spread evenly, so that a small sample reaches the end too.
            share = (part * scenes + seed + rng.random()) / points
            kill_at = 1 + int(share * total)
            while in_child(work, kill_at) is not None:  # the count varies a little
                scene.reset()
                kill_at -= 1
                assert kill_at > 0, "the work passes no point"
            killed += 1
            if Journal(folder.root, folder.snapshots.store).is_open():
                in_child(scene.recover, rng.randint(1, total // 2))
            scene.require_whole(operation)
    return killed


def fill(operations, place, points):
    """On a real disk with from nothing to enough room left. Gives how often it was too little."""
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", place], check=True)
    refusals = 0
    for operation in operations.split(","):
        for seed in range(points):
            scene = Scene(place, seed)
            room = shutil.disk_usage(place).free - seed * 250_000 // points
            (place / "filler").write_bytes(bytes(room // 4096 * 4096))
            try:
                getattr(scene, operation)()
            except gungnir_loop.GungnirError as error:
                assert any(word in str(error) for word in ("full", "space", "I/O")), error
                refusals += 1
            (place / "filler").unlink()
            scene.require_whole(operation)
    return refusals


if __name__ == "__main__":
    fault, operation, place, points = sys.argv[1:]
    print({"kill": kill, "fill": fill}[fault](operation, Path(place), int(points)))
