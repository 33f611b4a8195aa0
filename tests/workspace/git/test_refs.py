"""References and settings, in repositories that the real git made."""

import subprocess

import pytest
from support.trees import commit_all, git, write

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.git.fork_point import fork_point
from gungnir_loop.workspace.git.repository import Repository


def commit(root, name):
    write(root, {name: ""})
    commit_all(root)


def id_of(root, ref):
    return git(root, "rev-parse", ref).decode().strip()


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_reftables_are_read_as_git_reads_them(tmp_path, hash_name):
    root, linked = tmp_path / "repository", tmp_path / "linked"
    options = ["-b", "main", "--ref-format=reftable", f"--object-format={hash_name}"]
    if subprocess.run(["git", "init", *options, root], capture_output=True).returncode:
        pytest.skip("needs git 2.45 or later")
    assert Repository.at(root).head() is None
    commit(root, "first")
    git(root, "tag", "-a", "v1", "-m", "One")
    many = "".join(f"create refs/heads/{number}/branch HEAD\n" for number in range(2000))
    git(root, "update-ref", "--stdin", given=many.encode())
    git(root, "worktree", "add", "-q", "--detach", linked)
    git(root, "switch", "-qc", "work")
    commit(root, "second")
    git(root, "branch", "-qD", "7/branch")
    for _ in ("as written", "compacted"):
        listed = git(root, "for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        expected = dict(map(bytes.split, listed)) | {b"HEAD": b"ref: refs/heads/work"}
        assert Repository.at(root).reftable_refs().items() >= expected.items()
        for folder in root, linked:
            assert Repository.at(folder).head() == id_of(folder, "HEAD")
        for ref in "main", "v1", "HEAD~1", "999/branch":
            with Commit(ref, root) as old:
                assert (old.has("first"), old.has("second")) == (True, False)
        with pytest.raises(UsageError, match="names no commit"), Commit("7/branch", root):
            pass
        git(root, "pack-refs", "--all")


def test_settings_in_the_environment_overrule_the_files(tmp_path, monkeypatch):
    commit_all(tmp_path)
    git(tmp_path, "config", "core.autocrlf", "false")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "core.autoCRLF")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "input")
    for count, value in ("1", "input"), ("0", "false"), ("", "false"):
        monkeypatch.setenv("GIT_CONFIG_COUNT", count)
        assert Repository.at(tmp_path).setting("core", "autocrlf") == value


def test_the_fork_point_is_where_the_work_left_the_trunk(tmp_path):
    commit(tmp_path, "first")
    assert fork_point(tmp_path) is None
    commit(tmp_path, "second")
    assert fork_point(tmp_path) == "HEAD~1"
    git(tmp_path, "update-ref", "refs/remotes/origin/main", "HEAD~1")
    assert fork_point(tmp_path) == "origin/main"
    git(tmp_path, "switch", "-qc", "work")
    commit(tmp_path, "third")
    commit(tmp_path, "fourth")
    assert fork_point(tmp_path) == "main"
    git(tmp_path, "switch", "-q", "main")
    commit(tmp_path, "elsewhere")
    git(tmp_path, "switch", "-q", "work")
    assert fork_point(tmp_path) == id_of(tmp_path, "work~2")[:12]
