"""A model's commits that refer to more than git's own objects, in the real host and its view."""

import shutil

import pytest
from support.proving import put, run_json
from support.tiers import sampled
from support.trees import commit_all, git

from gungnir_loop.testing import RealHost, bash, say

COMMIT = "git -c user.name=m -c user.email=m@example.invalid commit -qam"
TOO_MANY_TO_COPY = 5100


@pytest.fixture
def host(visible_path, model):
    host = RealHost(visible_path, model)
    del host.env["DSH_PERMISSION_MODE"]
    put(host.workspace, {"a.txt": "1\n"})
    commit_all(host.workspace)
    return host


@pytest.mark.parametrize("stored_files", sampled([0, TOO_MANY_TO_COPY], TOO_MANY_TO_COPY))
def test_commits_land_with_the_lfs_objects_of_each(host, model, stored_files):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    root = host.workspace
    git(root, "lfs", "install", "--local")
    git(root, "lfs", "track", "*.bin")
    put(root, {"data.bin": "1\n"})
    commit_all(root)
    put(root, {f".git/lfs/objects/00/00/{number}": "" for number in range(stored_files)})
    model.script(bash(f"for n in 2 3; do echo $n > data.bin; {COMMIT} $n; done"), say("Done."))

    result = run_json(host, "Go", "--check", "grep 3 data.bin")

    assert (result["exit"], result["warnings"]) == (0, []), result["stderr"]
    contents = [git(root, "cat-file", "--filters", f"HEAD~{n}:data.bin") for n in (2, 1, 0)]
    assert contents == [b"1\n", b"2\n", b"3\n"] and git(root, "status", "--porcelain") == b""


@pytest.mark.parametrize("then", sampled([f"{COMMIT} Outer", "true"], f"{COMMIT} Outer"))
def test_a_commit_in_a_submodule_lands_as_files_and_says_so(host, model, then):
    root, library = host.workspace, host.root / "library"
    put(library, {"lib.txt": "1\n"})
    commit_all(library)
    git(root, "submodule", "add", "-q", library, "vendor")
    commit_all(root)
    head = git(root, "rev-parse", "HEAD")
    model.script(bash(f"(cd vendor; echo 2 > lib.txt; {COMMIT} Inner); {then}"), say("Done."))

    result = run_json(host, "Go", "--check", "grep 2 vendor/lib.txt")

    assert result["exit"] == 0, result["stderr"]
    (warning,) = result["warnings"]
    assert "only its files" in warning and "submodule vendor" in warning
    assert git(root, "rev-parse", "HEAD") == head
    assert git(root / "vendor", "status", "--porcelain") == b" M lib.txt\n"
