"""An added package counts only if a manifest names it, or a package that counts needs it."""

import json

import pytest
from support.proving import put

from gungnir_loop.workspace.tree import parent_folders
from gungnir_loop.workspace.unlisted_packages import unlisted_files

SITE = ".venv/lib/python3.11/site-packages/"


def python_package(name, *needs):
    record = f"{name}-1.0.dist-info"
    listed = [f"{name}/__init__.py", f"{record}/METADATA", f"{record}/RECORD"]
    return {
        f"{SITE}{name}/__init__.py": "",
        f"{SITE}{record}/METADATA": "".join(f"Requires-Dist: {each}>=1\r\n" for each in needs),
        f"{SITE}{record}/RECORD": "".join(f"{each},,\r\n" for each in listed),
    }


def node_package(name, *needs):
    manifest = json.dumps({"dependencies": dict.fromkeys(needs, "1")})
    return {f"node_modules/{name}/package.json": manifest, f"node_modules/{name}/a.js": ""}


def with_folders(files):
    shared = {"node_modules/", SITE, *parent_folders(SITE)}
    return {*files, *(folder for path in files for folder in parent_folders(path))} - shared


@pytest.mark.parametrize("package", [python_package, node_package])
def test_only_what_nothing_names_is_unlisted_with_its_folders(tmp_path, package):
    wanted = package("top", "Mid_dle") | package("mid_dle", "low") | package("low")
    wanted |= package("extra")
    stray = package("stray", "strays_own", "low") | package("strays_own", "stray")
    put(tmp_path, wanted | stray | package("old", "extra") | {"manifest": "\ufeffTop==1\r\n"})
    added = with_folders(wanted | stray)
    assert unlisted_files(tmp_path, added, ["manifest"], added) == with_folders(stray)


@pytest.mark.parametrize(("manifest", "is_wanted"), [("top", False), ("Top[a, Socks]>=1", True)])
def test_an_extra_counts_only_if_it_is_asked_for(tmp_path, manifest, is_wanted):
    extra, metadata = python_package("extra"), 'Requires-Dist: extra; extra == "socks"\n'
    put(tmp_path, extra | {f"{SITE}top-1.dist-info/METADATA": metadata, "manifest": manifest})
    assert bool(unlisted_files(tmp_path, extra, ["manifest"], extra)) != is_wanted


@pytest.mark.parametrize(
    ("added", "removed"),
    [
        (python_package("tool"), [f"{SITE}tool-0.9.dist-info/METADATA"]),
        (python_package("fork") | {f"{SITE}fork-1.0.dist-info/direct_url.json": "{}"}, []),
        (node_package("top/node_modules/inner", "hoisted") | node_package("hoisted"), []),
    ],
    ids=["upgraded", "from a URL", "nested"],
)
def test_a_package_that_no_name_can_speak_for_is_left_alone(tmp_path, added, removed):
    put(tmp_path, added)
    assert not unlisted_files(tmp_path, added, [], [*added, *removed])
