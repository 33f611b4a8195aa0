"""What we write into the user's repository: the commit of `--branch`, and a model's commits."""

import os
import random
import shutil
import subprocess

import pytest
from support.trees import EVERYTHING, commit_all, git, picture, remove, scramble, write

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.branch import commit_on, require_new_branch
from gungnir_loop.workspace.git.commit import Commit
from gungnir_loop.workspace.git.model_commits import apply_moves, take_commits
from gungnir_loop.workspace.git.repository import Repository
from gungnir_loop.workspace.snapshots import Snapshots
from gungnir_loop.workspace.tree import Entry

FORMATS = ["--object-format=sha1", "--object-format=sha256", "--ref-format=reftable"]


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def root(tmp_path, request):
    root, option = tmp_path / "work/project", getattr(request, "param", FORMATS[0])
    if subprocess.run(["git", "init", "-b", "main", option, root], capture_output=True).returncode:
        pytest.skip("needs git 2.45 or later")
    write(root, {"a": "1\n", "b": "1\n"})
    commit_all(root)
    return root


def commit_files(root, files):
    """Commit these texts on the branch `fix`, as `--branch` does."""
    require_new_branch(root, "fix")
    entries = {path: text and Entry(0o100644, text) for path, text in files.items()}
    return commit_on(
        root, "fix", Repository.around(root).head(), entries, str.encode, "Fix\n", None
    )


class ModelsCopy:
    """A copy of the user's folder, in which a model commits."""

    def __init__(self, root):
        self.users = root
        self.root = shutil.copytree(root, root.with_name("copy"), symlinks=True)
        self.start = Repository.at(self.root).refs()

    def commit(self, files):
        write(self.root, files)
        commit_all(self.root)

    def land(self):
        """Land its commits, and return the warnings."""
        users = Repository.at(self.users)
        self.moves, warnings = take_commits(users, Repository.at(self.root), self.start, [])
        apply_moves(users, self.moves)
        return " ".join(warnings)


def commits(root):
    return int(git(root, "rev-list", "--count", "HEAD"))


@pytest.mark.parametrize("seed", range(100 if EVERYTHING else 4))
def test_a_branch_gets_the_tree_that_git_add_would_make(root, tmp_path, seed):
    rng, snapshots = random.Random(seed), Snapshots(root, tmp_path / "home")
    scramble(root, rng, 15)
    attributes = {".gitattributes": rng.choice(["", "* text=auto", "*.py text eol=crlf"])}
    write(root, attributes)
    commit_all(root)
    before = snapshots.take()
    scramble(root, rng, 15)
    # Under changed attributes, what `git add` makes depends on file times and on its order.
    if os.path.lexists(root / ".gitattributes"):
        remove(root / ".gitattributes")
    write(root, attributes)
    after, index = snapshots.take(), (root / ".git/index").read_bytes()
    with snapshots.store.reading() as objects:
        pairs = objects.tree(before).compared_with(objects.tree(after))
        files = {path: entry for path, (_, entry) in pairs.items()}
        commit_on(root, "fix", Repository.at(root).head(), files, objects.get, "Fix\n", None)
    assert (root / ".git/index").read_bytes() == index
    git(root, "add", "-A")
    assert git(root, "write-tree") == git(root, "rev-parse", "fix^{tree}")


@pytest.mark.parametrize(
    ("old", "new", "stored"),
    [("* text", None, b"2\r\n"), ("* text", "* -text", b"2\r\n"), ("", "* text", b"2\n")],
)
def test_a_branch_converts_line_ends_by_the_attributes_that_it_holds(root, old, new, stored):
    write(root, {".gitattributes": old})
    commit_all(root)
    commit_files(root, {".gitattributes": new, "a": "2\r\n"})
    assert git(root, "cat-file", "blob", "fix:a") == stored


@pytest.mark.parametrize("root", FORMATS, indirect=True)
def test_each_format_takes_a_branch_and_a_models_commits_and_gives_them_back(root):
    commit_files(root, {"a": None, "c": "new"})
    assert git(root, "ls-tree", "--name-only", "fix") == b"b\nc\n"
    assert Commit("fix", root).has("c")
    write(root, {"staged": "mine"})
    git(root, "add", "staged")
    copy, before = ModelsCopy(root), Repository.at(root).refs()
    git(copy.root, "rm", "-qf", "staged")
    git(copy.root, "switch", "-qc", "work")
    copy.commit({"a": "2\n"})
    git(copy.root, "tag", "-am", "One", "v1")

    assert copy.land() == ""
    apply_moves(Repository.at(root), copy.moves)  # As after a kill.
    assert git(root, "log", "-1", "--format=%D") == b"HEAD -> work, tag: v1\n"
    assert git(root, "diff", "--cached", "--name-status") == b"A\tstaged\n"
    git(root, "fsck", "--strict")
    apply_moves(Repository.at(root), {name: (new, old) for name, (old, new) in copy.moves.items()})
    assert Repository.at(root).refs() == before
    assert git(root, "status", "--porcelain") == b"A  staged\n"


@pytest.mark.parametrize("option", ["--filter=blob:none", "--depth=1"])
def test_a_branch_and_a_merge_land_in_a_sparse_clone_that_lacks_objects(root, option):
    write(root, {"outside/c": "never fetched", "inside/d": "1"})
    commit_all(root)
    git(root, "config", "uploadpack.allowFilter", "true")
    git(root, "clone", "-q", "--sparse", option, root.as_uri(), clone := root.with_name("clone"))
    git(clone, "sparse-checkout", "set", "--sparse-index", "inside")
    commit_files(clone, {"a": "2"})
    copy = ModelsCopy(clone)
    copy.commit({"inside/d": "2"})
    git(copy.root, "merge", "-q", "--no-edit", "fix")

    assert copy.land() == ""
    assert git(clone, "rev-parse", "HEAD") == git(copy.root, "rev-parse", "HEAD")
    assert git(clone, "status", "--porcelain") == b" M a\n M inside/d\n"  # Files land apart.


def test_a_first_commit_lands_and_is_taken_back(tmp_path):
    git(tmp_path, "init", "-q", root := tmp_path / "empty")
    copy = ModelsCopy(root)
    copy.commit({"a": "1"})
    assert (copy.land(), git(root, "ls-files")) == ("", b"a\n")
    apply_moves(Repository.at(root), {name: (new, old) for name, (old, new) in copy.moves.items()})
    assert (Repository.at(root).head(), git(root, "ls-files")) == (None, b"")


def test_commits_stay_behind_if_they_would_replace_what_the_user_has_staged(root):
    copy = ModelsCopy(root)
    copy.commit({"a": "2\n"})
    write(root, {"a": "mine\n"})
    git(root, "add", "a")
    assert "your index cannot follow HEAD" in copy.land()
    assert (commits(root), git(root, "show", ":a")) == (1, b"mine\n")


def test_a_branch_has_the_address_that_a_conditional_include_sets(root, tmp_path):
    settings = '[user]\nname = Me\nemail = me@home.invalid\n[includeIf "gitdir:~/work/"]\npath = w'
    write(tmp_path, {".gitconfig": settings, "w": "[user]\nemail = me@work.invalid"})
    commit_files(root, {"a": "2"})
    assert git(root, "log", "-1", "--format=%an %ae", "fix") == b"Me me@work.invalid\n"


def test_a_branch_keeps_gits_spelling_of_a_name(root):
    git(root, "config", "core.ignorecase", "true")
    git(root, "config", "core.precomposeunicode", "true")
    commit_files(root, {"A": "edited", "b": None, "B": "renamed", "e\u0301": "new"})
    assert git(root, "ls-tree", "-z", "--name-only", "fix").decode() == "B\0a\0\xe9\0"


def test_no_program_that_the_repository_names_is_run(root, tmp_path):
    write(root, {".gitattributes": "*.enc filter=turn diff=turn", "c.enc": "1"})
    commit_all(root)
    copy = ModelsCopy(root)
    copy.commit({"c.enc": "2"})
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    program.chmod(0o755)
    programs = [
        "core.fsmonitor",
        "gpg.program",
        "diff.external",
        "diff.turn.textconv",
        "core.pager",
    ]
    programs += ["filter.turn.clean", "filter.turn.smudge", "hook.mine.command"]
    for folder in root, copy.root:
        for name in programs:
            git(folder, "config", name, program)
        git(folder, "config", "commit.gpgsign", "true")
        (folder / ".git/hooks").mkdir(exist_ok=True)
        for event in ("reference-transaction", "post-index-change"):
            git(folder, "config", "--add", "hook.mine.event", event)
            (folder / ".git/hooks" / event).symlink_to(program)

    with pytest.raises(UsageError, match=r"c\.enc goes through git's filter turn"):
        commit_files(root, {"c.enc": "3"})
    commit_files(root, {"a": "2"})
    assert (copy.land(), commits(root)) == ("", 3)
    assert not (tmp_path / "ran").exists()
    git(root, "branch", "by-hand")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("is_kept", [True, False])
def test_commits_land_with_their_lfs_objects_or_not_at_all(root, is_kept):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    git(root, "lfs", "install")
    git(root, "lfs", "track", "*.bin")
    commit_all(root)
    copy = ModelsCopy(root)
    copy.commit({"data.bin": "first"})
    if not is_kept:
        shutil.rmtree(copy.root / ".git/lfs/objects")
    copy.commit({"data.bin": "second"})

    if is_kept:
        assert copy.land() == ""
        for revision, content in ("HEAD~", b"first"), ("HEAD", b"second"):
            assert git(root, "cat-file", "--filters", f"{revision}:data.bin") == content
    else:
        assert "but only its files: they need the Git LFS object" in copy.land()
        assert commits(root) == 2


@pytest.mark.parametrize("is_new", [True, False])
def test_commits_land_only_if_the_user_has_the_submodule_commits_that_they_name(root, is_new):
    library = root.with_name("library")
    for content in "12":
        write(library, {"lib": content})
        commit_all(library)
    git(root, "submodule", "add", "-q", library, "vendor")
    git(root, "config", "-f", ".gitmodules", "submodule.vendor.ignore", "all")
    commit_all(root)
    copy, before = ModelsCopy(root), picture(root / ".git/modules")
    git(copy.root / "vendor", "checkout", "-q", "HEAD~")
    if is_new:
        write(copy.root, {"vendor/lib": "3"})
        commit_all(copy.root / "vendor")
    git(copy.root, "update-index", "vendor")
    copy.commit({"a": "2\n"})

    warnings = copy.land()
    assert ("they need a commit that your submodule vendor lacks" in warnings) == is_new
    assert commits(root) == (2 if is_new else 3) and picture(root / ".git/modules") == before
    with pytest.raises(UsageError, match="vendor/lib is in a submodule"):
        commit_files(root, {"vendor/lib": "3"})
