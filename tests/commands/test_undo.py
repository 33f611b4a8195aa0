import os
import random
import shutil
import subprocess
import time

import pytest
from support.processes import wait_until
from support.recorded_runs import Folder
from support.trees import (
    EVERYTHING,
    commit_all,
    git,
    overfill,
    picture,
    remove,
    scramble,
    write,
    write_sparse,
)

import gungnir_loop
from gungnir_loop.commands.changes import summary
from gungnir_loop.judge.lock import snapshot_warnings
from gungnir_loop.ledger import events
from gungnir_loop.ledger.liveness import marked_active
from gungnir_loop.ledger.run_fold import run_stream
from gungnir_loop.ledger.store import Ledger
from gungnir_loop.workspace import store
from gungnir_loop.workspace.scanner import MAX_SAVED_FILE_BYTES


@pytest.mark.parametrize("seed", range(1000 if EVERYTHING else 10))
def test_undo_gives_the_first_tree_and_redo_and_the_patch_the_second(folder, tmp_path, seed):
    rng, root, copy = random.Random(seed), folder.root, tmp_path / "copy"
    write(tmp_path, {"outside/a": "no link leads here"})
    scramble(root, rng, rng.randint(0, 25))
    first = picture(root)
    shutil.copytree(root, copy, symlinks=True)
    # A patch cannot remove an empty folder, and one may be in a new file's way.
    subprocess.run(["find", copy, "-mindepth", "1", "-type", "d", "-empty", "-delete"], check=True)
    with folder.run():
        scramble(root, rng, rng.randint(1, 20))
    second = picture(root)
    if patch := gungnir_loop.changes(**folder.here).patch:
        git(copy, "apply", given=patch)
    assert picture(copy, folders=False) == picture(root, folders=False)
    undone = gungnir_loop.undo(**folder.here)
    assert picture(root) == first
    if first != second:
        assert gungnir_loop.undo(redo=True, **folder.here).files == undone.files
    assert picture(root) == second
    assert picture(tmp_path / "outside", folders=False) == {"a": ("0o0", b"no link leads here")}


def test_the_commands_show_count_and_take_back_a_runs_work(folder):
    write(folder.root, {"a.txt": "one\ntwo\n", "gone": "x\n", ".gitignore": "*.log", "b.log": "1"})
    commit_all(folder.root)
    with folder.run() as session:
        write(folder.root, {"a.txt": "one\n2\n3\n", "new/\x1b[2J.bin": b"\0", "b.log": "2"})
        remove(folder.root / "gone")
    dot_git = picture(folder.root / ".git")
    assert folder.gungnir("changes", "--stat").stdout.splitlines() == [
        "changed       +2 -1  a.txt",
        "removed       +0 -1  gone",
        "added        binary  new/\\x1b[2J.bin",
        "3 files changed, 2 lines added, 2 removed",
    ]
    assert "@@ -1,2 +1,3 @@\n one\n-two\n+2\n+3\n" in folder.gungnir("changes", session).stdout
    with Ledger(folder.home) as ledger:
        ending = summary(session, run_stream(ledger, session).state, folder.home)
    command = ending.text.rpartition("gungnir ")[2].split()
    assert folder.gungnir(*command).stdout.startswith("put back 3 files: a.txt, gone, new/\\x1b")
    assert (folder.root / "b.log").read_text() == "2"
    assert folder.gungnir("undo").stdout == "there is nothing to put back\n"
    assert picture(folder.root / ".git") == dot_git
    assert git(folder.root, "status", "--porcelain") == b""
    assert folder.gungnir("undo", "--redo").stdout.startswith("brought back 3 files")
    assert folder.gungnir("undo", "--redo").exit_code == 2
    assert (folder.home / "gungnir" / "snapshots").stat().st_mode & 0o077 == 0


def test_a_file_edited_since_stops_the_undo_and_even_force_loses_nothing(folder):
    write(folder.root, {"a": "old", "b": "old", "mine": "old"})
    with folder.run():
        write(folder.root, {"a": "run", "b": "run"})
    write(folder.root, {"b": "edited", "mine": "edited"})
    edited = picture(folder.root)
    refused = folder.gungnir("undo")
    assert (refused.exit_code, refused.stderr.splitlines()[0]) == (3, "gungnir: edited since: b")
    assert picture(folder.root) == edited
    assert folder.gungnir("undo", "--force").exit_code == 0
    assert [(folder.root / name).read_text() for name in ("b", "mine")] == ["old", "edited"]
    write(folder.root, {"a": "after the undo"})
    latest = picture(folder.root)
    assert folder.gungnir("undo", "--redo").exit_code == 3
    folder.gungnir("undo", "--redo", "--force")
    assert picture(folder.root) == edited
    folder.gungnir("undo", "--redo")
    assert picture(folder.root) == latest


def test_a_folder_that_became_a_link_leads_no_undo_outside(folder, tmp_path):
    write(folder.root, {"src/a": "old"})
    write(tmp_path, {"outside/a": "run"})
    with folder.run():
        write(folder.root, {"src/a": "run"})
    remove(folder.root / "src")
    (folder.root / "src").symlink_to(tmp_path / "outside")
    assert folder.gungnir("undo").exit_code == 3
    assert "in the way of src/a" in folder.gungnir("undo", "--force").stderr
    assert (tmp_path / "outside/a").read_text() == "run"


def test_ignored_files_in_the_way_are_not_destroyed_but_bytecode_keeps_no_folder(folder):
    write(folder.root, {".gitignore": "*.log", "a": "a file"})
    first = picture(folder.root)
    with folder.run():
        remove(folder.root / "a")
        write(folder.root, {"a/b.py": "", "a/notes.log": "mine", "a/__pycache__/b.pyc": ""})
    second = picture(folder.root)
    assert "in the way of a;" in folder.gungnir("undo").stderr
    assert picture(folder.root) == second
    remove(folder.root / "a/notes.log")
    folder.gungnir("undo")
    assert picture(folder.root) == first


def test_undo_says_so_if_head_has_moved(folder):
    write(folder.root, {"a": "old"})
    commit_all(folder.root)
    git(folder.root, "pack-refs", "--all")
    with folder.run():
        write(folder.root, {"a": "run"})
    assert not gungnir_loop.undo(**folder.here).warnings
    commit_all(folder.root)
    assert "HEAD has moved" in folder.gungnir("undo").stderr


def test_after_a_kill_only_what_is_older_than_the_last_record_goes_unasked(folder):
    write(folder.root, {"a": "old"})
    with folder.run(ends=False):
        write(folder.root, {"a": "run"})
    killed = time.time()

    def write_later():
        write(folder.root, {"mine": "later"})
        return (folder.root / "mine").stat().st_ctime > killed

    wait_until(write_later)
    shown = folder.gungnir("changes", "--stat")
    assert "2 files changed" in shown.stdout
    assert "did not end" in shown.stderr
    with pytest.raises(gungnir_loop.EditedMeanwhile) as refused:
        gungnir_loop.undo(**folder.here)
    assert refused.value.paths == ["mine"]
    remove(folder.root / "mine")
    with marked_active(folder.home, folder.root):
        assert "a run is at work" in folder.gungnir("undo").stderr
    assert gungnir_loop.undo(**folder.here).files == ["a"]


def test_what_the_user_edited_during_the_run_is_left_unless_forced(folder):
    with folder.run() as session:
        write(folder.root, {"a": "run", "mine": "user"})
        folder.record(session, events.UserEdited(paths=["mine"], snapshot=folder.snapshots.take()))
    assert "no tool running: mine" in folder.gungnir("undo").stderr
    assert list(picture(folder.root)) == ["mine"]
    folder.gungnir("undo", "--force")
    assert not picture(folder.root)


def test_each_attempts_changes_can_be_shown(folder):
    with folder.run() as session:
        write(folder.root, {"first": ""})
    folder.record(session, events.AttemptSwitched(number=2, model=None))
    assert [each.path for each in gungnir_loop.changes(attempt=1, **folder.here).files] == ["first"]
    assert "has no attempt 3; it had 2" in folder.gungnir("changes", "--attempt", "3").stderr


def test_with_no_id_it_is_this_folders_run_and_its_patch_fits_the_repository(folder, tmp_path):
    write(folder.root, {"a": "old\n"})
    git(tmp_path, "init", "-q")
    assert folder.gungnir("changes").exit_code == 2
    with folder.run():
        write(folder.root, {"a": "run\n"})
    other = Folder(tmp_path / "other")
    other.home, other.snapshots = folder.home, type(folder.snapshots)(other.root, folder.home)
    with other.run():
        write(other.root, {"b": ""})
    git(folder.root, "apply", "-R", given=folder.gungnir("changes").stdout_bytes)
    assert (folder.root / "a").read_text() == "old\n"


def test_a_file_past_the_limit_is_named_and_left_while_the_rest_is_undone(folder):
    too_many = MAX_SAVED_FILE_BYTES + 1
    write_sparse(folder.root, {"huge": too_many})
    write(folder.root, {"large": (large := os.urandom(9 << 20))})
    with folder.run():
        assert snapshot_warnings(folder.lock)[0].endswith("in no snapshot: huge")
        write_sparse(folder.root, {"huge": too_many + 1, "large": 0, "new huge": too_many})
    assert "the patch lacks these" in folder.gungnir("changes").stderr
    assert "in no snapshot: huge, new huge" in folder.gungnir("undo").stderr
    assert (folder.root / "large").read_bytes() == large
    assert (folder.root / "new huge").exists()


def test_a_run_with_no_snapshot_says_why(folder):
    overfill(folder.root)
    with folder.run():
        assert "cannot be undone" in snapshot_warnings(folder.lock)[0]
    for command in ("changes", "undo"):
        refused = folder.gungnir(command)
        assert (refused.exit_code, "over the limit" in refused.stderr) == (1, True)


def test_a_damaged_store_changes_no_file(folder):
    write(folder.root, {"a": "first words", "b": "other words"})
    with folder.run():
        write(folder.root, {"a": "run", "b": "run"})
    before, path = picture(folder.root), store.Store.of(folder.root, folder.home).path
    path.write_bytes(path.read_bytes().replace(b"other words", b"OTHER WORDS"))
    assert "damaged" in folder.gungnir("undo").stderr
    assert picture(folder.root) == before
