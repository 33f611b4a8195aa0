"""References and settings, in repositories that the real git made."""

import pytest
from support.trees import commit_all, git, write

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.base_commit import fork_point
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.snapshots import Snapshots


def commit(root, name):
    write(root, {name: ""})
    commit_all(root)


def id_of(root, ref):
    return git(root, "rev-parse", ref).decode().strip()


def test_a_git_in_the_workspace_is_never_run_and_none_is_needed_outside_a_repository(
    tmp_path, monkeypatch
):
    root, plain = tmp_path / "repository", tmp_path / "plain"
    write(root, {"bin/git": f"#!/bin/sh\n: > {tmp_path}/ran"})
    (root / "bin/git").chmod(0o755)
    commit_all(root)
    monkeypatch.setenv("PATH", str(root / "bin"))
    with pytest.raises(UsageError, match="git is not on PATH; install git"):
        Workspace(root).digests()
    assert not (tmp_path / "ran").exists()

    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    write(plain, {".gitignore": "b", "a": "1\n", "b": ""})
    snapshots = Snapshots(plain, tmp_path / "home")
    before = snapshots.take()
    write(plain, {"a": "2\n", "b": "2\n"})
    ((change, patch),) = snapshots.patches(before, snapshots.take())
    assert change.path == "a" and patch.endswith(b"-1\n+2\n")


def test_the_variables_that_git_gives_its_hooks_choose_no_other_repository(tmp_path, monkeypatch):
    commit(tmp_path, "first")
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    assert Repository.at(tmp_path).tracks("first") and Commit("HEAD", tmp_path).has("first")


def test_settings_in_the_environment_overrule_the_files(tmp_path, monkeypatch):
    commit_all(tmp_path)
    git(tmp_path, "config", "core.autocrlf", "false")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "core.autoCRLF")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "input")
    for count, value in ("1", "input"), ("0", "false"), ("", "false"):
        monkeypatch.setenv("GIT_CONFIG_COUNT", count)
        assert Repository.at(tmp_path).setting("core.autocrlf") == value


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
