"""A model's view is made from the last one's files, and has nothing of that model's work."""

import random

import pytest
from support.recorded_runs import Folder
from support.sandbox import needs_mounts
from support.trees import EVERYTHING, picture, scramble, write

from gungnir_loop.judge.check_files import Work
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views.interface import Scene
from gungnir_loop.workspace.views.work import WorkView

pytestmark = [
    pytest.mark.tier("quick"),
    pytest.mark.parametrize("as_copy", [pytest.param(False, marks=needs_mounts), True]),
]


@pytest.fixture
def folder(visible_path):
    return Folder(visible_path)


def new_view(folder, as_copy):
    workspace = Workspace(folder.root, hidden=folder.home)
    snapshot = Work.save(workspace).snapshot
    view = WorkView.new(folder.root, folder.home, as_copy)
    # Files that were written just before a snapshot would be looked at again in any case.
    view.fill(Scene(snapshot, taken_ns=2**63), workspace.ignore_rules)
    return view


@pytest.mark.parametrize("seed", range(100 if EVERYTHING else 4))
def test_each_view_shows_the_user_s_files_whatever_was_done_in_the_last(folder, as_copy, seed):
    rng = random.Random(seed)
    write(folder.root, {".gitignore": "a\n"})
    for _ in range(4):
        scramble(folder.root, rng, 10)
        view = new_view(folder, as_copy)
        assert picture(view.tree, folders=False) == picture(folder.root, folders=False)
        scramble(view.tree, rng, 10)
        view.discard()


def test_a_folder_that_gave_way_to_a_link_has_its_files_again(folder, as_copy):
    write(folder.root, {"lib/inner/code.py": "mine"})
    first = new_view(folder, as_copy)
    (first.tree / "lib").rename(first.tree / "moved")
    (first.tree / "lib").symlink_to("moved")
    first.discard()
    assert picture(new_view(folder, as_copy).tree) == picture(folder.root)


@pytest.mark.parametrize("is_reusable", [True, False])
def test_files_are_written_again_only_if_a_server_may_still_use_them(folder, as_copy, is_reusable):
    write(folder.root, {"code.py": "mine"})
    first = new_view(folder, as_copy)
    if not is_reusable:
        first.forbid_reuse()
    with (first.tree / "code.py").open("a") as held_by_a_server:
        first.discard()
        second = new_view(folder, as_copy)
        held_by_a_server.write(" and more")
    assert (second.tree / "code.py").read_text() == ("mine and more" if is_reusable else "mine")
