import contextlib
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anyio
import pytest
from support.processes import wait_until
from support.recorded_runs import Folder
from support.staging import in_place
from support.trees import EVERYTHING, picture, scramble, write

from gungnir_loop.checks import NoSnapshot
from gungnir_loop.workspace.journal import FolderLock, recover
from gungnir_loop.workspace.kept_aside import FOLDER, NOTE
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.in_place import sharing


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def while_swapped(folder, snapshot, action):
    async def swap():
        async with in_place(folder, snapshot) as files, files.restored(await files.changes()):
            return action()

    return anyio.run(swap)


def shown(root):
    """Without the user's own files, which are kept aside, and the note about those."""
    files = picture(root, folders=False).items()
    return {name: each for name, each in files if not name.startswith((FOLDER, NOTE))}


def worked_on(folder, old, new):
    write(folder.root, old)
    snapshot = folder.snapshots.take()
    write(folder.root, new)
    return snapshot


@pytest.mark.parametrize("seed", range(200 if EVERYTHING else 12))
def test_within_a_swap_the_files_are_the_old_ones_and_afterwards_all_is_as_it_was(folder, seed):
    scramble(folder.root, rng := random.Random(seed), 20)
    snapshot, first = folder.snapshots.take(), picture(folder.root, folders=False)
    scramble(folder.root, rng, 20)
    second = picture(folder.root)
    assert while_swapped(folder, snapshot, lambda: shown(folder.root)) == first
    assert picture(folder.root) == second


def test_only_the_named_paths_are_swapped_and_a_cancel_puts_them_back(folder):
    snapshot = worked_on(folder, {"a": "1", "b": "1"}, {"a": "22", "b": "22", "new/c": ""})
    now = picture(folder.root)

    async def swap():
        async with in_place(folder, snapshot) as locked:
            assert (sorted(await locked.paths()), await locked.read("a")) == (["a", "b"], b"1")
            with anyio.CancelScope() as scope:
                async with locked.restored(["a", "new/c", "never there"]):
                    assert shown(folder.root) == {"a": ("0o0", b"1"), "b": ("0o0", b"22")}
                    assert not (folder.root / "new").exists()
                    assert recover(folder.root, folder.home) == []  # its owner is alive
                    scope.cancel()
                    await anyio.sleep_forever()

    anyio.run(swap)
    assert picture(folder.root) == now


BUILDS = {
    "python": ({"m.py": "print(%d)"}, [sys.executable, "-Sc", "import m"]),
    "make": (
        {"Makefile": "show: out\n\t@cat out\nout: in\n\t@cp in out\n", "in": "%d"},
        ["make", "-s"],
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"',
            "src/main.rs": 'fn main() { print!("%d") }',
        },
        ["cargo", "run", "-q", "--offline"],
    ),
}


@pytest.mark.parametrize("tool", BUILDS)
def test_a_build_cache_sees_each_swap_though_size_and_second_are_the_same(folder, tool):
    files, command = BUILDS[tool]
    if not shutil.which(command[0]):
        pytest.skip(f"needs {tool}")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def build():
        return int(subprocess.check_output(command, cwd=folder.root, env=env))

    old, new = ({name: text.replace("%d", n) for name, text in files.items()} for n in "12")
    snapshot = worked_on(folder, old | {".gitignore": "out\ntarget\nCargo.lock"}, new)
    assert [build(), while_swapped(folder, snapshot, build), build()] == [2, 1, 2]


def test_an_edit_during_a_swap_stays_and_the_work_is_set_aside(folder):
    old, new = (dict.fromkeys(["a", "b", "uv.lock"], text) for text in ("old", "work"))
    snapshot = worked_on(folder, old, new)
    meanwhile = {"a": "edited", "uv.lock": "rewritten by the check"}
    with pytest.raises(NoSnapshot, match=r"left as found: a\. What") as raised:
        while_swapped(folder, snapshot, lambda: write(folder.root, meanwhile))
    assert [(folder.root / name).read_text() for name in new] == ["edited", "work", "work"]
    (aside,) = folder.snapshots.store.folder.glob("set-aside-*")
    assert str(aside) in str(raised.value)
    assert (aside / "a").read_text() == "work"


def test_a_file_that_the_check_keeps_rewriting_is_put_back_and_copied_first(folder, caplog):
    snapshot = worked_on(folder, {"gen.py": "old", "a": "old"}, {"a": "work"})

    def generate(began):
        write(folder.root, {"gen.py": "from the work"})
        return (folder.root / "gen.py").stat().st_ctime_ns > began

    async def swap(files, name):
        async with files.restored(["gen.py", "a"]):
            write(folder.root, {name: "meanwhile"})

    async def one_check():
        async with in_place(folder, snapshot) as files:
            wait_until(partial(generate, time.time_ns()))
            await swap(files, "gen.py")
            assert (folder.root / "gen.py").read_text() == "from the work"
            with pytest.raises(
                NoSnapshot, match="left as found: a"
            ):  # our own write does not count
                await swap(files, "a")

    anyio.run(one_check)
    assert Path(caplog.messages[0].rpartition(" is in ")[2]).read_text() == "meanwhile"


def test_each_file_keeps_its_inode_so_a_program_that_holds_one_open_loses_nothing(folder):
    snapshot = worked_on(folder, {"changed": "old\n"}, {"changed": "1\n", "new/added": "1\n"})
    paths = [folder.root / "changed", folder.root / "new/added"]
    with contextlib.ExitStack() as opened:
        streams = [opened.enter_context(path.open("a", buffering=1)) for path in paths]
        while_swapped(folder, snapshot, lambda: [each.write("2\n") for each in streams])
        for stream in streams:
            stream.write("3\n")
    assert [path.read_text() for path in paths] == ["1\n2\n3\n"] * 2
    assert sorted(path.name for path in folder.root.iterdir()) == ["changed", "new"]


@pytest.mark.parametrize("moment", [1, 2])
def test_an_edit_at_the_last_moment_is_not_overwritten(folder, monkeypatch, moment):
    snapshot, calls = worked_on(folder, {"a": "old"}, {"a": "work"}), itertools.count(1)

    def edit_then_lstat(path, lstat=Path.lstat):
        """The file's time is asked for once its replacement is ready."""
        if path == folder.root / "a" and next(calls) == moment:
            write(folder.root, {"a": "edited"})
        return lstat(path)

    monkeypatch.setattr(Path, "lstat", edit_then_lstat)
    with pytest.raises(NoSnapshot, match="edited"):
        while_swapped(folder, snapshot, lambda: None)
    assert picture(folder.root, folders=False) == {"a": ("0o0", b"edited")}


def test_a_swap_waits_for_another_runs_checks_and_holds_them_up_in_turn(folder):
    snapshot = worked_on(folder, {"a": "old"}, {"a": "work"})
    seen = []

    async def swap():
        async with in_place(folder, snapshot) as files, files.restored(["a"]):
            with contextlib.closing(FolderLock(folder.root, folder.snapshots.store)) as other:
                seen.append(other.acquire(exclusive=False, wait=False))

    async def both():
        workspace = Workspace(folder.root, hidden=folder.home)
        async with anyio.create_task_group() as tasks, sharing(workspace):
            tasks.start_soon(swap)
            for _ in range(20):
                await anyio.wait_all_tasks_blocked()
                await anyio.to_thread.run_sync(folder.snapshots.take)
                assert not seen

    anyio.run(both)
    assert seen == [False]
