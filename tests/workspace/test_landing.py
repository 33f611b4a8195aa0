"""Landing a change: git's merge is the oracle, and no kill or full disk leaves half of one."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys

import pytest
from support.trees import EVERYTHING, commit_all, git, picture, remove, write

from gungnir_loop.workspace.journal import recover
from gungnir_loop.workspace.landing import Change, land, merged
from gungnir_loop.workspace.snapshots import Snapshots

NAMES = ["a", "b.py", "two words", "é", "d/e", "d/f", "d/g/h", os.fsdecode(b"\xff")]
_WRITES = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink", "os.utime"}


def text(rng):
    return b"".join(b"line %d\n" % rng.getrandbits(40) for _ in range(24))


def begin(root, rng):
    write(root, {name: text(rng) for name in NAMES} | {"binary": b"\0" + rng.randbytes(99)})
    (root / "link").symlink_to("a")


def edit(root, rng, steps):
    for _ in range(steps):
        path = root / rng.choice(sorted(picture(root, folders=False)))
        new = path.with_name(rng.choice(["x", "y", "z"]))
        is_file = not path.is_symlink()
        action = rng.choice(
            ["edit"] * 5 + ["rename", "mode", "go", "link", "folder", "file", "add"]
        )
        if action == "edit" and is_file:
            lines = path.read_bytes().splitlines(keepends=True)
            lines[rng.randrange(len(lines))] += b"new %d\n" % rng.getrandbits(40)
            path.write_bytes(b"".join(lines))
        elif action == "mode" and is_file:
            path.chmod(path.stat().st_mode ^ 0o111)
        elif action in ("rename", "add") and not os.path.lexists(new):
            path.rename(new) if action == "rename" else new.write_bytes(text(rng))
        elif action == "file" and path.parent != root:
            remove(path.parent)
            path.parent.write_bytes(text(rng))
        elif action in ("go", "link", "folder"):
            remove(path)
            if action == "link":
                path.symlink_to(f"nowhere-{rng.getrandbits(40)}")
            elif action == "folder":
                write(path, {"inner": text(rng)})


def both_edit(folder, seed, after_each=lambda side: None):
    """The model's change, and the snapshot of the folder, which holds the user's edits."""
    rng, root = random.Random(seed), folder / "project"
    snapshots, taken = Snapshots(root, folder / "home"), []
    begin(root, rng)
    taken.append(snapshots.take({}))
    after_each("base")
    for side in ("model", "user"):
        if side == "user":
            for path in set(root.iterdir()) - {root / ".git"}:
                remove(path)
            begin(root, random.Random(seed))
        edit(root, rng, rng.randint(1, 4))
        taken.append(snapshots.take({}))
        after_each(side)
    return snapshots, Change(*taken[:2]), taken[2]


def merge(snapshots, change, users):
    with snapshots.store.writing() as objects:
        return merged(objects, change, users, {})


def test_merges_agree_with_git(tmp_path):
    clean, only_git = 0, []
    seeds = range(1000 if EVERYTHING else 25)
    for seed in seeds:
        folder = tmp_path / str(seed)
        root, oracle = folder / "project", folder / "oracle"

        def commit(side, root=root):
            if side == "user":
                git(root, "branch", "model")
                git(root, "reset", "-q", "--soft", "HEAD~")
            commit_all(root)

        snapshots, change, users = both_edit(folder, seed, commit)
        shutil.copytree(root, oracle, symlinks=True)
        settings = ["user.name=t", "user.email=t@example.invalid", "merge.directoryRenames=false"]
        command = ["git", *(word for each in settings for word in ("-c", each)), "merge", "model"]
        git_is_clean = subprocess.run(command, cwd=oracle, capture_output=True).returncode == 0
        after, conflicts = merge(snapshots, change, users)
        if conflicts:
            only_git += [seed] * git_is_clean
        else:
            assert git_is_clean, seed
            land(snapshots, Change(users, after), None, 0)
            assert picture(root, folders=False) == picture(oracle, folders=False), seed
            clean += 1
        shutil.rmtree(folder)
    print(f"{clean} of {len(seeds)} merge cleanly; only git merges {only_git}")
    assert clean > len(seeds) / 2 and len(only_git) <= len(seeds) // 50


def land_until_killed(snapshots, change, writes):
    if (child := os.fork()) == 0:
        count = itertools.count(1)

        def kill(event, _):
            if event in _WRITES and next(count) == writes:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(kill)
            land(snapshots, change, None, 0)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def test_a_kill_leaves_all_of_a_change_or_none(tmp_path):
    kills, taken_back = 0, 0
    for seed in itertools.count():
        snapshots, change, users = both_edit(tmp_path / str(seed), seed)
        after, conflicts = merge(snapshots, change, users)
        if conflicts:
            continue
        before, states = picture(snapshots.root), []
        for writes in itertools.count(1 + seed % 7, 7):
            if not land_until_killed(snapshots, Change(users, after), writes):
                break
            taken_back += bool(recover(snapshots.root, snapshots.home))
            states.append(picture(snapshots.root))
        assert not snapshots.differences(after, snapshots.take({})), seed
        assert all(each in (before, picture(snapshots.root)) for each in states), seed
        if (kills := kills + len(states)) >= (200 if EVERYTHING else 20):
            break
    print(f"{kills} kills, of which {taken_back} came while the journal was open")
    assert taken_back > kills / 4


_ON_A_SMALL_DISK = """
import os, pathlib, sys
from gungnir_loop.checks import NoSnapshot
from gungnir_loop.workspace.landing import Change, land
from gungnir_loop.workspace.snapshots import Snapshots

root = pathlib.Path.cwd()
snapshots, files = Snapshots(root, pathlib.Path(sys.argv[1])), [root / name for name in "abc"]
for path in files:
    path.write_bytes(os.urandom(200_000))
after = snapshots.take({})
for path in files:
    path.write_text("mine")
(root / "filler").write_bytes(bytes(700_000))
before = snapshots.take({"": "filler"})
try:
    land(snapshots, Change(before, after), None, 0)
except NoSnapshot as error:
    print(error)
assert snapshots.take({"": "filler"}) == before
(root / "filler").unlink()
land(snapshots, Change(before, after), None, 0)
assert snapshots.take({}) == after
"""


def test_a_full_disk_changes_nothing(tmp_path):
    (tmp_path / "small").mkdir()
    mounted = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=1m x small && cd small && "$@"',
    ]
    if (
        not shutil.which("unshare")
        or subprocess.run([*mounted, "-", "true"], cwd=tmp_path).returncode
    ):
        pytest.skip("needs unshare, and a mount namespace")
    command = [*mounted, "-", sys.executable, "-c", _ON_A_SMALL_DISK, tmp_path / "home"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "no file was changed" in ran.stdout and "No space left" in ran.stdout
