"""What was done to an overlay is read from its upper folder, and agrees with the mounted one."""

import random
import shutil

import pytest
from support.sandbox import needs_mounts
from support.trees import EVERYTHING, write

from gungnir_loop.workspace.views.interface import Mount
from gungnir_loop.workspace.views.mounts import can_mount, open_mounted
from gungnir_loop.workspace.views.overlays import overlay_changes

pytestmark = [pytest.mark.tier("quick"), needs_mounts]


def contents(top):
    found = {path: f"{path.relative_to(top)}" for path in top.rglob("*")}
    return {
        f"{name}/" if path.is_dir() else name: None if path.is_dir() else path.read_text()
        for path, name in found.items()
    }


def change_at_random(top, rng, text):
    """Remove what is at one path, and perhaps put a file or a folder there."""
    path = top.joinpath(*rng.choices("abc", k=rng.randint(1, 3)))
    if any(parent.is_file() for parent in path.parents):
        return
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if name := rng.choice(["", path.name, f"{path.name}/a", f"{path.name}/b/c"]):
        write(path.parent, {name: text})


@pytest.mark.parametrize("seed", range(200 if EVERYTHING else 12))
def test_the_upper_folder_tells_what_the_mounted_overlay_shows(visible_path, seed):
    rng, lower, layer = random.Random(seed), visible_path / "lower", visible_path / "layer"
    (layer / "upper").mkdir(parents=True)
    lower.mkdir()
    for _ in range(30):
        change_at_random(lower, rng, "the user's")
    mounts = [Mount("overlay", lower, lower, layer)]
    if not can_mount(mounts):
        pytest.skip("needs overlays")
    with open_mounted(mounts) as seen:
        for _ in range(8):
            change_at_random(seen, rng, "the model's")
        after = contents(seen)

    written, removed = overlay_changes(layer, lower)
    assert removed == contents(lower).keys() - after.keys()
    assert {path for path in written if after.get(path)} == {
        path for path, text in after.items() if text == "the model's"
    }
    assert written - {""} <= after.keys()
