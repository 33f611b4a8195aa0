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
