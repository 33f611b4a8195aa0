"""The old state of `gungnir check`, from repositories that the real git made."""

import hashlib
import random

import pytest
from support.recorded_runs import Folder
from support.trees import EVERYTHING, commit_all, git, picture, remove, scramble, write

from gungnir_loop.contract.model import Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.judge.lock import lock_at
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.snapshots import Snapshots


@pytest.fixture
def root(tmp_path):
    return Folder(tmp_path).root


class Since:
    def __init__(self, root, home, ref):
        self.snapshots = Snapshots(root, home)
        lock = lock_at(ref, Contract(), root, home)
        self.then, self.now = lock.snapshot, self.snapshots.take(lock.ignore_rules)
        self.changes = self.snapshots.differences(self.then, self.now)

    def old(self, path):
        return self.snapshots.read(self.then, path)


@pytest.fixture
def since(tmp_path):
    return lambda root, ref="HEAD": Since(root, tmp_path / "home", ref)


@pytest.mark.parametrize("seed", range(200 if EVERYTHING else 6))
def test_any_commit_comes_back_as_git_had_it(root, since, seed):
    rng = random.Random(seed)
    git(root, "init", "-q", f"--object-format={rng.choice(['sha1', 'sha256'])}")
    scramble(root, rng, 25)
    commit_all(root)
    first = picture(root, folders=False)
    assert not since(root).changes
    scramble(root, rng, 10)
    commit_all(root)
    if seed % 2:
        git(root, "gc", "-q")
    scramble(root, rng, 10)
    dot_git, found = picture(root / ".git"), since(root, "HEAD~1")
    found.snapshots.restore(found.now, found.then)
    assert picture(root, folders=False) == first
    assert picture(root / ".git") == dot_git


def test_refs_are_named_as_in_git_also_in_a_shallow_clone(root, since, tmp_path):
    with pytest.raises(UsageError, match="no git repository"):
        since(root)
    git(root, "init", "-q", "-b", "main")
    with pytest.raises(UsageError, match="commit the old state first"):
        since(root)
    write(root, {"a": "1"})
    commit_all(root)
    git(root, "tag", "-am", "First", "v1")
    short = git(root, "rev-parse", "--short", "HEAD").decode().strip()
    write(root, {"a": "2"})
    commit_all(root)
    for ref in ("v1", short, "main^", "@~", "v1^{commit}", "main^{}~1"):
        assert since(root, ref).old("a") == b"1"
    git(root, "switch", "-qc", "old", "v1")
    git(root, "switch", "-q", "main")
    git(root, "branch", "-qu", "old")
    for ref in ("@{u}", "@{-1}", "main@{1}", "old...HEAD", "main...old", "old..", "HEAD~^{/Files}"):
        assert since(root, ref).old("a") == b"1"
    for ref in ("mian", "--all", "^main", "main:a"):
        with pytest.raises(UsageError, match="names no commit"):
            since(root, ref)
    git(tmp_path, "clone", "-q", "--depth=1", root.as_uri(), "shallow")
    assert not since(tmp_path / "shallow", "origin/main").changes
    with pytest.raises(UsageError, match="shallow clone"):
        since(tmp_path / "shallow", "HEAD~1")


def test_a_partial_clone_is_read_and_what_it_lacks_is_never_fetched(root, since, tmp_path):
    for content in "12":
        write(root, {"a": content})
        commit_all(root)
    git(root, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", root.as_uri(), clone := tmp_path / "clone")
    git(clone, "config", "extensions.partialClone", "origin")
    git(clone, "config", "remote.origin.uploadpack", f"touch {tmp_path}/ran; git-upload-pack")
    write(clone, {"a": "3"})
    assert since(clone).old("a") == b"2"
    with pytest.raises(UsageError, match="fetch the old files: git diff --stat HEAD~1"):
        since(clone, "HEAD~1")
    assert not (tmp_path / "ran").exists()
    git(clone, "diff", "--stat", "HEAD~1")
    assert since(clone, "HEAD~1").old("a") == b"1"


def test_a_replacement_object_does_not_rewrite_the_old_state(root, since):
    write(root, {"a": "1"})
    commit_all(root)
    write(root, {"a": "2"})
    git(root, "replace", "HEAD:a", git(root, "hash-object", "-w", "a").strip())
    assert since(root).old("a") == b"1"


@pytest.mark.parametrize(
    ("setting", "tracked", "on_disk"),
    [
        ("core.ignorecase", "Src/Readme", "src/README"),
        ("core.precomposeunicode", "caf\xe9/\xe9", "cafe\u0301/e\u0301"),
    ],
)
def test_another_spelling_on_disk_is_the_same_file_where_git_says_so(
    root, since, setting, tracked, on_disk
):
    write(root, {tracked: "1"})
    commit_all(root)
    remove((root / tracked).parent)
    write(root, {on_disk: "2"})
    assert since(root).changes == {tracked: "removed", on_disk: "added"}
    git(root, "config", setting, "true")
    found = since(root)
    assert (found.changes, found.old(on_disk)) == ({on_disk: "changed"}, b"1")


def test_a_worktree_that_was_added_like_a_submodule_is_no_change(root, since):
    write(root, {"a": "1"})
    commit_all(root)
    git(root, "worktree", "add", "-q", "other")
    commit_all(root)
    assert not since(root).changes


@pytest.mark.parametrize(
    ("attributes", "setting"),
    [
        ("", "core.autocrlf=true"),
        ("*.txt text eol=crlf", "core.autocrlf=false"),
        ("* text=auto", "core.eol=crlf"),
        ("* text=auto\nsub/* -text", "core.autocrlf=true"),
        ("[attr]raw -text\n[attr]dos eol=crlf\n*.txt dos\nsub/* raw", "core.autocrlf=false"),
        ("* binary\na.txt -binary\n*.dos !binary text=auto", "core.autocrlf=true"),
        ("a.txt ident\nsub/* working-tree-encoding=UTF-16LE", "core.autocrlf=false"),
        ("", "core.autocrlf=input"),
        ("", "core.symlinks=false"),
    ],
)
def test_line_ends_are_those_of_a_checkout(root, since, tmp_path, attributes, setting):
    write(root, {"a.txt": "$Id$\n2\n", "sub/b.txt": "1\n", "c.bin": b"\0\n", "d.dos": "1\r\n2\n"})
    (root / "link").symlink_to("a.txt")
    commit_all(root)
    write(root, {".gitattributes": attributes})
    git(root, "add", ".gitattributes")
    git(root, "commit", "-qm", "Attributes")
    git(tmp_path, "clone", "-q", "-c", setting, root, clone := tmp_path / "clone")
    assert not since(clone).changes
    checked_out = {path: content for path, (_, content) in picture(clone, folders=False).items()}
    paths = ["a.txt", "sub/b.txt", "c.bin", "d.dos"]
    write(clone, dict.fromkeys(paths, "new"))
    found = since(clone)
    assert [found.old(path) for path in paths] == [checked_out[path] for path in paths]


def test_the_executable_bit_counts_unless_git_is_told_not_to_trust_it(root, since):
    write(root, {"a": ""})
    commit_all(root)
    (root / "a").chmod(0o755)
    assert since(root).changes == {"a": "changed"}
    git(root, "config", "core.fileMode", "false")
    assert not since(root).changes


def test_no_command_of_the_repository_is_run_and_a_filtered_file_is_refused_by_name(root, since):
    write(root, {".gitattributes": "*.enc filter=turn", "a.enc": "abc", "b": ""})
    git(root, "init", "-q")
    for step in ("clean", "smudge"):
        git(root, "config", f"filter.turn.{step}", "touch ../ran; tr a-z n-za-m")
    commit_all(root)
    git(root, "config", "core.fsmonitor", "touch ../ran")
    (root / "../ran").unlink()
    write(root, {"b": "new"})
    assert since(root).changes == {"b": "changed"}
    write(root, {"a.enc": "abcd"})
    with pytest.raises(UsageError, match=r"a\.enc has changed.*filter=turn"):
        since(root)
    snapshots = Snapshots(root, root.with_name("home"))
    now = snapshots.take()
    with snapshots.store.writing() as objects:
        part = Commit("HEAD", root, only=["b"]).save_into(objects, objects.tree(now))
        assert [path for path, _ in part.files()] == ["b"]
    assert not (root / "../ran").exists()


def test_an_lfs_pointer_stands_for_its_content(root, since):
    key = hashlib.sha256(b"content").hexdigest()
    write(
        root, {"a.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{key}\nsize 7\n"}
    )
    commit_all(root)
    write(root, {".git/info/attributes": "[attr]lfs filter=lfs diff=lfs -text\n*.bin lfs"})
    assert not since(root).changes
    write(root, {"a.bin": "content"})
    assert not since(root).changes
    write(root, {"a.bin": "other"})
    with pytest.raises(UsageError, match=r"a\.bin has changed, and Git LFS"):
        since(root)
    write(root, {f".git/lfs/objects/{key[:2]}/{key[2:4]}/{key}": "content"})
    assert since(root).old("a.bin") == b"content"


def test_submodules_worktrees_subfolders_and_sparse_checkouts(root, since, tmp_path):
    write(library := tmp_path / "library", {"lib.py": "1"})
    commit_all(library)
    write(root, {"app/a": "1", "app/gone.log": "1", "docs/b": "1"})
    commit_all(root)
    write(root, {".gitignore": "*.log"})
    git(root, "submodule", "add", "-q", library, "app/vendor")
    commit_all(root)
    git(root, "worktree", "add", "-q", linked := tmp_path / "linked")
    git(linked, "sparse-checkout", "set", "--sparse-index", "app")
    assert not (linked / "docs").exists()
    for unchanged in (root, root / "app", root / "app/vendor", linked, linked / "app"):
        assert not since(unchanged).changes
    write(root, {"app/vendor/lib.py": "2", "docs/b": "2"})
    git(root, "rm", "-q", "app/gone.log")
    commit_all(root / "app/vendor")
    found = since(root / "app")
    assert found.changes == {"gone.log": "removed", "vendor/lib.py": "changed"}
    assert found.old("vendor/lib.py") == b"1"
    remove(linked / "app/a")
    assert since(linked).changes == {"app/a": "removed"}


def test_a_submodule_that_is_gone_or_lost_its_repository_is_refused_by_name(root, since, tmp_path):
    write(library := tmp_path / "library", {"lib.py": "1"})
    commit_all(library)
    git(root, "init", "-q")
    git(root, "submodule", "add", "-q", library, "deps/vendor")
    commit_all(root)
    for part in ("deps/vendor/.git", "deps/vendor"):
        remove(root / part)
        with pytest.raises(UsageError, match=r"submodule .*deps/vendor was removed"):
            since(root)
    git(root, "checkout", "-q", ".")  # as in a clone without its submodules
    assert not since(root).changes
    git(root, "sparse-checkout", "set", "other")
    remove(root / "deps")
    assert not since(root).changes
