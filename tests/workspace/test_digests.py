import os
import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.proving import put

from gungnir_loop.workspace.digests import differences
from gungnir_loop.workspace.scanner import ScanLimits, Workspace, WorkspaceTooLarge


def untracked(root):
    asked = ["git", "-C", root, "ls-files", "-z", "--others", "--exclude-standard"]
    listed = subprocess.run(asked, capture_output=True, text=True, check=True).stdout
    return sorted(filter(None, listed.split("\0")))


def test_what_counts_is_what_git_would_not_ignore(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    rules = {
        ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/build/\r\ndocs/**/*.tmp\r\n",
        "sub/.gitignore": "!other.log\nlocal\n",
        ".git/info/exclude": "private\n",
    }
    names = """a.log keep.log build/x sub/build/x sub/other.log sub/a.log sub/local/x local private
        docs/a/b.tmp b.tmp é/ü.txt"""
    put(tmp_path, rules | dict.fromkeys(names.split(), "x"))
    assert sorted(Workspace(tmp_path).digests()) == untracked(tmp_path)


SEGMENTS = st.sampled_from(["a", "b", "*", "**", "*.x", "?", "[a-b].x", "[!a]", "**b", "\\a", "b "])
LINES = st.builds(
    lambda start, segments, end: start + "/".join(segments) + end,
    st.sampled_from(["", "/", "!", "!/", "#"]),
    st.lists(SEGMENTS, min_size=1, max_size=3),
    st.sampled_from(["", "/"]),
)


@settings(max_examples=300)
@given(st.lists(LINES, min_size=1, max_size=5), st.lists(LINES, max_size=2))
def test_random_ignore_files_are_read_as_git_reads_them(tmp_path_factory, outer, inner):
    root = tmp_path_factory.getbasetemp() / "ignoring"
    if not root.exists():
        subprocess.run(["git", "init", "-q", root], check=True)
        put(
            root,
            dict.fromkeys(["a.x", "c", "a/a.x", "a/b/a", "a/b/b.x", "a/a/b/c", "b/a", "b/b"], ""),
        )
    put(root, {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
    assert sorted(Workspace(root).digests()) == untracked(root)


def test_a_remembered_digest_does_not_hide_a_rewrite_with_the_old_size_and_time(tmp_path):
    put(tmp_path, {"a": "one", "b": "same"})
    workspace = Workspace(tmp_path, limits=ScanLimits(unsettled_ns=0))
    times = (tmp_path / "a").stat()
    before = workspace.digests()
    while (tmp_path / "a").stat().st_ctime_ns == times.st_ctime_ns:
        put(tmp_path, {"a": "two", "b": "same"})
        os.utime(tmp_path / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert differences(before, workspace.digests()) == {"a": "changed"}


def test_pipes_link_loops_and_odd_names_neither_hang_nor_lead_outside(tmp_path):
    root = tmp_path / "root"
    put(tmp_path, {"secret": "s", "root/real": "r"})
    os.mkfifo(root / "pipe")
    (root / os.fsdecode(b"\xff")).touch()
    for name, target in {"up": "..", "loop": "loop", "near": "real"}.items():
        (root / name).symlink_to(target)
    workspace = Workspace(root)
    assert len(workspace.digests()) == 6
    assert workspace.read("near") == b"r"
    for path in ("up/secret", "pipe", "loop", "."):
        with pytest.raises(OSError):
            workspace.read(path)


@pytest.mark.parametrize("limits", [ScanLimits(files=10), ScanLimits(hashed_bytes=10)])
def test_a_workspace_past_a_limit_is_refused_unless_the_bulk_is_ignored(tmp_path, limits):
    put(tmp_path, {f"data/{number}": "x" for number in range(20)})
    with pytest.raises(WorkspaceTooLarge, match="gitignore"):
        Workspace(tmp_path, limits=limits).digests()
    put(tmp_path, {".gitignore": "data/"})
    assert list(Workspace(tmp_path, limits=limits).digests()) == [".gitignore"]


@pytest.mark.parametrize("seed", range(3))
def test_a_scan_that_shares_its_work_with_a_helper_sees_every_change(tmp_path, seed):
    rng = random.Random(seed)
    paths = [tmp_path / f"é {folder}" / f"{file}.txt" for folder in range(8) for file in range(3)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("old")
    shared = Workspace(tmp_path, limits=ScanLimits(unsettled_ns=0, files_for_a_helper=1))
    for number in range(6):
        assert shared.digests() == Workspace(tmp_path).digests()
        edited, removed, added = rng.sample(paths, 3)
        edited.write_text("new" + "!" * (number + 1))
        removed.unlink(missing_ok=True)
        added.with_suffix(f".{number}").touch()
