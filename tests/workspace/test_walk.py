"""The files that count are those of `git ls-files -co --exclude-standard`."""

import os
import random
from pathlib import Path

import pytest
from support.trees import EVERYTHING, commit_all, git, write

from gungnir_loop.workspace.ignore import is_ignored
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.walk import FolderOpener

NAMES = ["a", "b", "1", "c.X", "É", "a.x", "é", "b ", "[a]", "line\nbreak", "\u2028", "!a", "#"]
SEGMENTS = [
    *["a", "b", "*", "*", "**", "***", "*.x", "?", "??", "*a*", "é", "b ", "b\\ ", "\\!a", "\\#"],
    *["[[:digit:]]", "[![:alpha:]]", "[[:nope:]]", "[a-b]", "[b-a]", "[]a]", "[a-]", "[^a]", "[a"],
    *["\\[a]", "[\\]a]", "line?break", "*[[:space:]]*", "\u2028", "a\\", "[a/b]", "A", "C.*"],
]


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)


def listed_by_git(folder):
    names = git(folder, "ls-files", "-z", "-co", "--exclude-standard").split(b"\0")[:-1]
    paths = set()
    for name in map(os.fsdecode, names):
        if (folder / name).is_dir():  # a repository within, of which git names only the folder
            paths |= {f"{name.removesuffix('/')}/{each}" for each in listed_by_git(folder / name)}
        else:
            paths.add(name)
    return paths


def random_rules(rng):
    def line():
        glob = "/".join(rng.choices(SEGMENTS, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "/", "!", "!/"]) + glob + rng.choice(["", "", "/"])

    return rng.choice(["\n", "\r\n"]).join(line() for _ in range(rng.randint(1, 5)))


def random_files(root, rng):
    folders = ["", "a/", "a/b/", "a/b/1/", "b/", *(f"a/{name}/" for name in rng.sample(NAMES, 2))]
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
    paths = [folder + name for folder in folders for name in rng.sample(NAMES, 4)]
    paths = [path for path in paths if not (root / path).exists()]
    write(root, dict.fromkeys(paths, ""))
    write(
        root, {f"{folder}.gitignore": random_rules(rng) for folder in ["", *rng.sample(folders, 2)]}
    )
    return paths


def track(root, paths):
    git(root, "update-index", "--add", "--", *paths)


@pytest.mark.parametrize("seed", range(2000 if EVERYTHING else 50))
def test_random_repositories_are_seen_as_git_sees_them(tmp_path, seed):
    rng, root = random.Random(seed), tmp_path / "top"
    layout = ["plain", "subfolder", "subfolder", "worktree", "submodule"][seed % 5]
    root.mkdir()
    git(root, "init", "-q", f"--object-format={rng.choice(['sha1', 'sha256'])}")
    write(root, {".git/info/exclude": random_rules(rng)})
    git(root, "config", "core.ignorecase", str(seed % 3 == 0))
    if rng.random() < 0.3:
        write(tmp_path, {"user/.config/git/ignore": random_rules(rng), "user/own": "1\n*.x"})
        if rng.random() < 0.5:
            write(tmp_path, {"user/.gitconfig": "[core]\nexcludesfile = ~/own"})
    if layout == "worktree":
        commit_all(root)
        git(root, "worktree", "add", "-q", "../linked")
        root = tmp_path / "linked"
    paths = random_files(root, rng)
    track(root, rng.sample(paths, 4))
    git(
        root,
        "update-index",
        rng.choice(["--index-version=2", "--index-version=4", "--split-index"]),
    )
    git(root, "--literal-pathspecs", "add", "--force", "--intent-to-add", "--", rng.choice(paths))
    if layout == "submodule":
        (inner := root / "a/sub").mkdir()
        git(inner, "init", "-q", f"--separate-git-dir={root}/.git/sub")
        track(inner, rng.sample(random_files(inner, rng), 2))
        made_up = "1" * len(git(root, "hash-object", "--stdin", given=b"").strip())
        git(root, "update-index", "--add", "--cacheinfo", f"160000,{made_up},a/sub")
    if layout == "subfolder":
        root /= rng.choice(["a", "a/b"])
        write(root, {"tracked": ""})
        track(root, ["tracked"])
    expected, workspace = listed_by_git(root), Workspace(root)
    assert set(workspace.digests()) == expected
    assert set(Workspace(root, workspace.ignore_rules).digests()) == expected
    if layout != "subfolder":
        assert {path for path in paths if not is_ignored(workspace.ignore_rules, path)} <= expected


def test_installed_packages_count_only_if_tracked_and_tool_caches_never(tmp_path):
    tracked = ["node_modules/kept/a.js", "__pycache__/a.pyc", "a.py"]
    others = ["node_modules/b.js", "web/node_modules/c.js", "env/pyvenv.cfg", "env/lib/d.py"]
    write(root := tmp_path / "root", dict.fromkeys(tracked + others, ""))
    assert list(Workspace(root).digests()) == ["a.py"]
    git(root, "init", "-q")
    track(root, tracked)
    assert sorted(Workspace(root).digests()) == ["a.py", "node_modules/kept/a.js"]


def test_a_project_that_a_repository_above_it_ignores_still_has_its_files(tmp_path):
    write(
        tmp_path, {".gitignore": "*", "project/a": "", "project/.gitignore": "b", "project/b": ""}
    )
    git(tmp_path, "init", "-q")
    assert sorted(Workspace(tmp_path / "project").digests()) == [".gitignore", "a"]


def test_conditional_settings_name_the_users_ignore_rules(tmp_path):
    include = '[includeIf "gitdir:~/work/"]\npath = work.gitconfig'
    work = {"user/work.gitconfig": "[core]\nexcludesFile = ~/rules", "user/rules": "notes"}
    write(tmp_path, {"user/.gitconfig": include, **work})
    for name, counted in ("work", set()), ("play", {"notes"}):
        write(root := tmp_path / "user" / name / "project", {"notes": ""})
        git(root, "init", "-q")
        assert set(Workspace(root).digests()) == listed_by_git(root) == counted


def test_rules_match_a_decomposed_name_where_git_composes_names(tmp_path):
    write(tmp_path, {".gitignore": "caf\xe9\n\xe9*", "cafe\u0301": "", "\xe9t\xe9": ""})
    git(tmp_path, "init", "-q")
    track(tmp_path, ["\xe9t\xe9"])
    (tmp_path / "\xe9t\xe9").rename(tmp_path / (tracked := "e\u0301te\u0301"))
    assert set(Workspace(tmp_path).digests()) == {".gitignore", "cafe\u0301", tracked}
    git(tmp_path, "config", "core.precomposeunicode", "true")
    assert set(Workspace(tmp_path).digests()) == {".gitignore", tracked}


def test_a_linked_worktree_below_the_folder_is_no_part_of_the_workspace(tmp_path):
    root, other = tmp_path / "root", tmp_path / "other"
    for folder in root, other:
        write(folder, {"a": ""})
        commit_all(folder)
    git(root, "worktree", "add", "-q", ".claude/worktrees/early")
    workspace = Workspace(root)
    assert list(workspace.digests()) == ["a"]
    assert is_ignored(workspace.ignore_rules, ".claude/worktrees/early/a")
    git(root, "worktree", "add", "-q", "late")
    assert list(workspace.digests()) == ["a"]
    assert list(Workspace(root / "late").digests()) == ["a"]

    # Neither a copied pointer nor another repository's worktree hides anything.
    write(root, {"copy/.git": (root / "late/.git").read_bytes(), "copy/a": ""})
    git(other, "worktree", "add", "-q", root / "guest")
    assert sorted(workspace.digests()) == ["a", "copy/a", "guest/a"]
    # An earlier release's lock counted the worktree, whose files must not seem removed.
    assert "late/a" in Workspace(root, {"late/": "!*"}).digests()


def test_the_worktrees_around_a_bare_repository_count(tmp_path):
    write(tmp_path, {"origin/a": "", "root/.git": "gitdir: .bare"})
    commit_all(tmp_path / "origin")
    git(tmp_path, "clone", "-q", "--bare", "origin", "root/.bare")
    git(tmp_path / "root", "worktree", "add", "-q", "main")
    assert "main/a" in Workspace(tmp_path / "root").digests()


def test_a_damaged_repository_or_a_slow_pattern_stops_no_look(tmp_path):
    rules = "b\n" + "*a" * 30 + "*b"
    write(tmp_path, {".gitignore": rules, "a" * 200: "", "b": "", ".git/HEAD": "x"})
    write(tmp_path, {".git/index": b"DIRC\0\0\0\2\xff\xff\xff\xff", ".git/config": "[broken"})
    os.mkfifo(tmp_path / ".git/commondir")
    assert len(Workspace(tmp_path).digests()) == 2


def test_a_deep_tree_is_walked_whole_with_few_descriptors(tmp_path):
    paths = {f"{'down/' * depth}{side}/file" for depth in range(120) for side in "az"}
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).touch()
    assert Workspace(tmp_path).digests().keys() == paths
    with FolderOpener(tmp_path) as opener:
        at_first = len(list(Path("/dev/fd").iterdir()))
        opener.open("down/" * 119)
        assert len(list(Path("/dev/fd").iterdir())) - at_first < 40


def test_a_folder_that_became_a_link_is_not_opened_beside_one_that_is_held(tmp_path):
    for name in ("root/a/b", "outside/c"):
        (tmp_path / name).mkdir(parents=True)
    with FolderOpener(tmp_path / "root") as opener:
        opener.open("a/b/")
        (tmp_path / "root/a/link").symlink_to(tmp_path / "outside")
        with pytest.raises(NotADirectoryError):
            opener.open("a/link/c/")
        assert os.path.samestat(os.fstat(opener.open("a/b/")), (tmp_path / "root/a/b").stat())
