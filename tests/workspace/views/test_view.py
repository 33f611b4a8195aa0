"""What a command finds in a view, in the real sandbox; and the user's folder stays as it is."""

import os
import random
import shutil
import socket
import subprocess
import sys

import anyio
import pytest
from support.recorded_runs import Folder
from support.sandbox import needs_mounts, use_landlock
from support.staging import fingerprints, in_view
from support.tiers import sampled
from support.trees import EVERYTHING, commit_all, git, picture, scramble, write

from gungnir_loop.checks import CommandResult
from gungnir_loop.judge.check_files import Mixture
from gungnir_loop.workspace.views.mounts import has_namespaces
from gungnir_loop.workspace.views.view import NoRoomForView, clear_abandoned, views_folder

pytestmark = pytest.mark.tier("quick")
LARGE = {f"node_modules/pkg/{number}.js": "installed" for number in range(450)}
WAYS = (
    *("overlays", "overlays, unconfined", "overlays, Landlock", "bubblewrap's mounts"),
    *("copy", "copy, unconfined", "copy, Landlock"),
)


@pytest.fixture
def folder(visible_path):
    return Folder(visible_path)


@pytest.fixture
def way(request, monkeypatch):
    """The keywords for `in_view` that show it in this way."""
    if "Landlock" in request.param:
        use_landlock(monkeypatch)
    if "bubblewrap" in request.param:
        monkeypatch.setattr("gungnir_loop.workspace.views.view.can_mount", lambda _: False)
    return {"as_copy": "copy" in request.param, "no_sandbox": "unconfined" in request.param}


def run(files, command, old=False, **mixture):
    async def in_it():
        async with files.showing(Mixture(old=await files.changes() if old else (), **mixture)):
            return await files.context("", files.executor.scratch).shell(command, 100)

    ran = anyio.run(in_it)
    assert ran.exit_code == 0, ran
    return ran.output


@pytest.mark.parametrize("seed", range(200 if EVERYTHING else 8))
def test_one_view_shows_each_state_in_turn_whatever_a_run_did_to_it(folder, seed):
    scramble(folder.root, rng := random.Random(seed), 20)
    old, first = folder.snapshots.take(), picture(folder.root, folders=False)
    scramble(folder.root, rng, 20)
    files, second = in_view(folder, old, as_copy=seed % 4 == 3), picture(folder.root, folders=False)
    untouched = fingerprints(folder.root)

    async def shown(paths):
        async with files.restored(paths):
            seen = picture(tree := files.view.tree, folders=False)
            scramble(tree, rng, 10)
            if rng.random() < 0.5:  # a run that is cancelled never comes to this
                files.view.written()
            return seen

    changed = anyio.run(files.changes)
    for paths, expected in [((), second), (changed, first), (changed, first), ((), second)]:
        assert anyio.run(shown, paths) == expected
    assert fingerprints(folder.root) == untouched


@pytest.mark.parametrize("way", WAYS, indirect=True)
def test_a_run_has_the_ignored_files_and_git_and_none_sees_what_another_wrote(folder, way, request):
    if not way["as_copy"] and not has_namespaces():
        pytest.skip("needs a mounted view")
    write(
        folder.root,
        {"a": "old", ".gitignore": "dist\n.env\nnode_modules", ".env": "set", "dist/b": "built"},
    )
    write(folder.root, LARGE)
    commit_all(folder.root)
    old = folder.snapshots.take()
    write(folder.root, {"a": "new"})
    files, untouched = in_view(folder, old, **way), fingerprints(folder.root)
    wreck = (
        "pwd; cat a .env dist/b node_modules/pkg/7.js; git log --format=%s; test ! -e left"
        " && git -c user.name=a -c user.email=a commit -qam mine --allow-empty && touch left"
        " && rm -r dist .env node_modules/pkg && echo x > .git/hooks/pre-commit && chmod 0 a"
    )

    assert run(files, wreck) == f"{files.view.path}\nnewsetbuiltinstalledFiles\n"
    assert run(files, wreck, old=True) == f"{files.view.path}\noldsetbuiltinstalledFiles\n"
    assert (files.view.path == folder.root) != way["as_copy"]
    assert run(files, "cat a b", edits={"a": b"one", "b": b"two"}) == "onetwo"

    assert any(each.kind == "overlay" for each in files.view.mounts) == (
        "overlays" in request.node.name
    )
    now = fingerprints(folder.root)
    if way["as_copy"]:  # git renews the time of an object that it finds among its alternates
        now |= {p: now[p][:3] + untouched[p][3:] for p in now if p.startswith(".git/objects/")}
    assert now == untouched


@pytest.mark.parametrize("way", sampled(WAYS, "overlays", "copy, Landlock"), indirect=True)
@pytest.mark.parametrize("layout", ["linked worktree", "subfolder"])
def test_git_s_state_outside_the_workspace_is_a_copy_too(folder, layout, way):
    top = folder.root
    write(top, {"part/a": "old"})
    commit_all(top)
    if layout == "linked worktree":
        git(top, "worktree", "add", "-q", top.parent / "linked")
    folder.root = top.parent / "linked" if layout == "linked worktree" else top / "part"
    write(folder.root, LARGE)
    files, untouched = in_view(folder, None, **way), fingerprints(top)
    commit = "git -c user.name=a -c user.email=a commit -qm mine --allow-empty; git log --format=%s"

    assert [run(files, commit), run(files, commit)] == ["mine\nFiles\n"] * 2
    assert fingerprints(top) == untouched


@pytest.mark.parametrize("way", ["overlays", "copy", "copy, Landlock"], indirect=True)
def test_a_server_s_socket_in_the_workspace_still_answers(folder, way):
    write(folder.root, {".gitignore": "run\n", "run/pid": "1"})
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder.root / "run/socket"))
        server.listen()
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('run/socket'); print('yes')"
        assert run(in_view(folder, None, **way), f'{sys.executable} -Sc "{connect}"') == "yes\n"


BUILDS = {
    "python": ({"m.py": "print(%d)"}, f"{sys.executable} -ESc 'import m'"),
    "make": ({"Makefile": "show: out\n\t@cat out\nout: in\n\t@cp in out\n", "in": "%d"}, "make -s"),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\nedition = "2021"',
            "src/main.rs": 'fn main() { print!("%d") }',
        },
        "cargo run -q --offline",
    ),
}


@pytest.mark.parametrize(
    "tool", ["python", "make", pytest.param("cargo", marks=pytest.mark.tier("default"))]
)
@pytest.mark.parametrize("way", ["overlays", "copy, Landlock"], indirect=True)
def test_each_run_is_of_its_own_files_though_the_user_builds_in_between(folder, tool, way):
    sources, command = BUILDS[tool]
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {tool}")

    def user_builds(number):
        write(folder.root, {name: text.replace("%d", number) for name, text in sources.items()})
        subprocess.run(command, shell=True, cwd=folder.root, check=True, capture_output=True)

    write(folder.root, {".gitignore": "out\ntarget\nCargo.lock"})
    user_builds("1")
    files = in_view(folder, folder.snapshots.take(), **way)
    user_builds("2")
    seen = [run(files, command, old=old) for old in (False, True, False, True)]
    user_builds("3")
    seen += [run(files, command, old=old) for old in (True, False)]
    assert list(map(int, seen)) == [2, 1, 2, 1, 1, 3]


@pytest.mark.tier("default")
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@needs_mounts
def test_a_crate_follows_a_file_beside_it_and_can_be_cleaned(folder):
    crate = {
        "rust/Cargo.toml": BUILDS["cargo"][0]["Cargo.toml"],
        "rust/src/main.rs": 'fn main() { print!(include_str!("../../data/number")) }',
    }
    write(folder.root, {**crate, "data/number": "1", ".gitignore": "target\nCargo.lock"})
    old, command = folder.snapshots.take(), "cd rust && cargo run -q --offline"
    write(folder.root, {"data/number": "2"})
    subprocess.run(command, shell=True, cwd=folder.root, check=True, capture_output=True)
    files = in_view(folder, old)
    assert [run(files, command, old=old) for old in (False, True, False)] == ["2", "1", "2"]
    assert files.view.remove_obstacle(CommandResult(101, "target/debug: Device or resource busy"))
    assert run(files, f"(cd rust && cargo clean -q) && {command}") == "2"


@needs_mounts
def test_build_output_can_be_removed_and_installed_packages_are_not_copied(folder):
    built = {f"core/target/classes/{number}.class": "" for number in range(450)}
    write(folder.root, {**LARGE, **built, "core/pom.xml": "", ".gitignore": "target"})
    files, untouched = in_view(folder, None), fingerprints(folder.root)
    for _ in range(2):
        assert run(files, "ls core/target/classes | wc -l && rm -r core/target") == "450\n"
    assert not (files.view.tree / "node_modules/pkg").exists()
    assert fingerprints(folder.root) == untouched


@pytest.mark.parametrize("way", ["bubblewrap's mounts", "copy"], indirect=True)
def test_without_overlays_a_large_folder_is_copied_once(folder, way):
    write(folder.root, {**LARGE, "a": ""})
    files, command = in_view(folder, None, **way), "stat -c %z node_modules/pkg/0.js"
    assert run(files, command) == run(files, command)


def test_a_view_is_filled_by_a_python_that_lacks_copy_file_range(folder, monkeypatch):
    monkeypatch.delattr(os, "copy_file_range", raising=False)  # as conda's does
    write(folder.root, {"a": "content"})
    anyio.run(anyio.sleep, 0.05)  # the file clock's tick, within which no time is trusted
    assert run(in_view(folder, None), "cat a") == "content"


def test_a_file_that_is_as_the_user_s_keeps_its_time_so_that_make_does_not_install_again(folder):
    rule = "show: stamp\n\t@echo ready\nstamp: needs\n\t@echo installing\n"
    write(folder.root, {"Makefile": rule, "needs": "", "stamp": "", ".gitignore": "stamp"})
    os.utime(folder.root / "needs", (1, 1))
    files = in_view(folder, None)
    anyio.run(anyio.sleep, 0.05)  # the file clock's tick, within which no time is trusted
    assert run(files, "make -s") == "ready\n"


def test_a_view_that_a_killed_command_left_is_cleared_and_one_in_use_is_not(folder):
    write(folder.root, {"a": ""})
    files = in_view(folder, None)

    async def while_in_use():
        async with files.restored(()):
            clear_abandoned(folder.home)
            return (files.view.tree / "a").exists()

    assert anyio.run(while_in_use)
    (files.view.folder / "in-use").touch()
    clear_abandoned(folder.home)
    assert list(files.view.folder.iterdir()) == []


def test_a_home_that_cannot_hold_a_view_is_named_with_the_cure(folder):
    write(folder.root, {"a": ""})
    folder.snapshots.take()
    views_folder(folder.home).write_text("")
    with pytest.raises(NoRoomForView, match=f"in {views_folder(folder.home)}.*set DSH_HOME"):
        run(in_view(folder, None), "true")
