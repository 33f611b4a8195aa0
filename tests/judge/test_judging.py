"""What the judge makes of changes to the workspace, with real commands and no host."""

import os

import anyio
import pytest
from support.recorded_runs import Folder
from support.trees import commit_all, overfill, remove, write, write_sparse

from gungnir_loop.commands.local_judge import local_judge
from gungnir_loop.contract.model import Contract
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.kinds.command import Command
from gungnir_loop.judge.lock import Lock, take_lock
from gungnir_loop.place import Place
from gungnir_loop.stored import from_stored, to_stored


class JudgedFolder(Folder):
    def lock_with(self, *checks, protect=(), **options):
        asked = ContractOptions(checks=checks, protect=protect)
        self.contract = asked.added_to(Contract(), [Command()], self.root)
        self.lock = take_lock(self.contract, self.root, self.home, **options)

    def judge(self):
        where = Place(self.root, self.home, os.environ)
        judge = local_judge(self.contract, self.lock, where, [Command()], no_sandbox=True)
        self.judgement = anyio.run(judge.judge)
        return [(each.status, each.summary) for each in self.judgement.verdicts]


@pytest.fixture
def folder(tmp_path):
    return JudgedFolder(tmp_path)


@pytest.mark.parametrize("snapshot", [True, False])
def test_tracked_files_modes_links_and_odd_folders_are_protected(folder, snapshot):
    files = ["t/golden.log", "t/run.sh", "t/new\nline/a", "t/plain", "target"]
    write(folder.root, dict.fromkeys(files, "1"))
    (folder.root / "t/run.sh").chmod(0o755)
    (folder.root / "t/link").symlink_to("../target")
    commit_all(folder.root)
    write(folder.root, {".gitignore": "*.log", "t/new\nline/.gitignore": "/b"})
    folder.lock_with(protect=["t/"], snapshot=snapshot)
    assert not snapshot or list(folder.lock.files) == ["t/link"]
    write(folder.root, {"t/other.log": "2", "t/new\nline/b": "2", "free": "2", "t/plain": "1"})
    (folder.root / "t/plain").chmod(0o600)
    assert folder.judge() == [("pass", "untouched")]
    write(folder.root, {"t/golden.log": "2", "target": "2"})
    (folder.root / "t/run.sh").chmod(0o644)
    remove(folder.root / "t/new\nline/a")
    assert folder.judge()[0][1].split(", ") == [
        "t/golden.log was changed",
        "t/link was changed",
        "t/new\\nline/a was removed",
        "t/run.sh was changed",
    ]


def test_a_lock_that_the_first_release_stored_still_judges(folder):
    write(folder.root, {"t/run.sh": "1", "t/golden.log": "1", "target": "1"})
    (folder.root / "t/run.sh").chmod(0o755)
    (folder.root / "t/link").symlink_to("../target")
    commit_all(folder.root)
    folder.lock_with(protect=["t/"])
    folder.lock = from_stored(
        {
            "ignore_rules": {"": "*.log"},
            "files": {
                "t/run.sh": "6b86b273ff34fce19d6b804eff5a3f57",
                "t/link": "link:e280e5828bc675b736c83df27ed7d915",
            },
        },
        Lock,
    )
    assert folder.judge() == [("pass", "untouched")]
    write(folder.root, {"t/run.sh": "2"})
    assert folder.judge() == [("fail", "t/run.sh was changed")]


def test_a_source_file_added_while_the_checks_run_is_checked_too(folder):
    folder.lock_with("test ! -f late.py && touch late.py")
    assert folder.judge()[0][0] == "fail"
    assert folder.snapshots.differences(folder.lock.snapshot, folder.judgement.snapshot) == {
        "late.py": "added"
    }


@pytest.mark.parametrize(("output", "runs"), [("junit.xml", 1), ("run-$$.json", 2)])
def test_a_checks_own_output_is_no_reason_to_refuse(folder, output, runs):
    folder.lock_with(f"echo >> ../runs; touch {output}")
    assert [status for status, _ in folder.judge()] == ["pass"]
    assert len((folder.root / "../runs").read_text()) == runs


def test_a_workspace_too_large_to_compare_is_refused_at_the_lock(folder):
    write_sparse(folder.root, {f"{number}": 8 << 20 for number in range(513)})
    with pytest.raises(UsageError, match="4 GiB"):
        folder.lock_with("true")
    folder.lock_with()
    assert "2 GiB for a snapshot" in folder.lock.no_snapshot


def test_past_the_size_of_a_snapshot_the_work_is_still_judged(folder):
    write(folder.root, {"t/a": "1"})
    folder.lock_with(protect=["t/"])
    overfill(folder.root)
    assert (folder.judge(), folder.judgement.snapshot) == ([("pass", "untouched")], None)
    folder.lock_with(protect=["t/"])
    assert "snapshot" not in to_stored(folder.lock)
    write(folder.root, {"t/a": "2"})
    assert folder.judge() == [("fail", "t/a was changed")]


def test_a_home_inside_the_workspace_is_refused_only_if_there_are_checks(folder):
    folder.home = folder.root / "home"
    folder.lock_with()
    assert "inside the workspace" in folder.lock.no_snapshot
    with pytest.raises(UsageError, match="inside the workspace"):
        folder.lock_with("true")
