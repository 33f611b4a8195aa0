"""A view at another path: what names the user's folder leads to the copy, or fails loudly."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import anyio
import pytest
from support.recorded_runs import Folder
from support.sandbox import use_landlock
from support.staging import fingerprints, in_view
from support.trees import commit_all, git, write

from gungnir_loop.judge.check_files import Mixture, Work
from gungnir_loop.place import Place
from gungnir_loop.sandbox.denials import explain
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.views import layout
from gungnir_loop.workspace.views.interface import Scene
from gungnir_loop.workspace.views.open_view import take_snapshot
from gungnir_loop.workspace.views.relocation import Relocation
from gungnir_loop.workspace.views.work import WorkView

pytestmark = pytest.mark.tier("quick")
PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"
FINDER = """\
import importlib.util, sys
MAPPING, NAMESPACES = {{"calc": {folder!r}}}, {{}}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


@pytest.fixture
def folder(visible_path, monkeypatch):
    use_landlock(monkeypatch)
    folder = Folder(visible_path)
    folder.root, folder.home = visible_path / "project", visible_path / "our home é"
    folder.root.mkdir()
    return folder


def attempt(folder, command, **edits):
    files = in_view(folder, None, as_copy=True)

    async def in_it():
        async with files.showing(Mixture(edits=edits)):
            return await files.view.run(command, 100)

    return anyio.run(in_it)


def run(folder, command, **edits):
    ran = attempt(folder, command, **edits)
    assert ran.exit_code == 0, ran
    return ran.output


def models_copy(folder, is_hidden=None):
    workspace = Workspace(folder.root, hidden=folder.home)
    scene = Scene(*Work.save(workspace))
    view = WorkView.new(folder.root, folder.home, as_copy=True)
    view.fill(scene, workspace.ignore_rules, is_hidden=is_hidden)
    assert take_snapshot(view, workspace.ignore_rules) == scene.snapshot
    return view


def as_model(view, command):
    executor = Executor.local(Place(view.path, view.home, os.environ))
    return anyio.run(executor.run, command, 100)


@pytest.mark.parametrize("install", ["path file", "finder"])
@pytest.mark.parametrize("place", ["project/.venv", "outside"])
def test_an_editable_install_leads_to_the_copy_s_code(folder, place, install, monkeypatch):
    environment, source = folder.root.parent / place, folder.root / "src"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    installed = {
        "path file": {"calc.pth": f"{source}\n"},
        "finder": {
            "calc.pth": "import __editable___calc_finder\n",
            "__editable___calc_finder.py": FINDER.format(folder=str(source / "calc")),
        },
    }
    write(environment / PACKAGES, installed[install])
    write(environment, {"bin/calc": f"#!{environment}/bin/python\nimport calc\n"})
    (environment / "bin/calc").chmod(0o755)
    write(source, {"calc/__init__.py": "print('real')"})
    monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")
    untouched, edit = fingerprints(folder.root), {"src/calc/__init__.py": b"print('copy')"}

    assert run(folder, f"calc; {environment}/bin/calc", **edit) == "copy\n" * 2
    assert fingerprints(folder.root) == untouched


def test_links_lead_to_the_copy_and_relative_paths_still_lead_out_of_it(folder):
    write(folder.root, {"a": "real", ".gitignore": "ignored"})
    write(folder.root.parent, {"neighbour/b": "beside"})
    for name in ("ignored", "tracked"):
        (folder.root / name).symlink_to(folder.root / "a")
    command = 'cat ignored tracked ../neighbour/b; basename "$PWD"; ! touch ../neighbour/b/c 2>&-'
    assert run(folder, command, a=b"copy") == "copycopybesideproject\n"


def test_a_path_that_was_missed_fails_and_is_named(folder):
    write(folder.root, {"a": "real", "script": f"cat {folder.root}/a || echo >> {folder.root}/a"})
    ran = attempt(folder, "sh script")
    assert ran.denied and (folder.root / "a").read_text() == "real"
    assert f"asked for {folder.root}/a in the real one" in explain(ran.output)


@pytest.mark.parametrize(
    ("text", "is_moved"),
    [
        *((text, True) for text in ("/app", "/app/x", "a:/app:b", "-I/app", "file:///app/x")),
        *((text, False) for text in ("/apps", "/app.old", "next/app", "./app", "http://app/x")),
    ],
)
def test_only_a_whole_path_is_rewritten(text, is_moved):
    moved = Relocation(Path("/app"), Path("/app"), Path("/new")).text(text)
    assert moved == (text.replace("/app", "/new") if is_moved else text)


def test_the_new_path_stays_text_in_a_command():
    new = """/it's "odd" $(echo é)"""
    command = Relocation(Path("/app"), Path("/app"), Path(new)).command(
        """printf '%s\\n' /app/a '/app/b c' "/app/d e" """
    )
    printed = subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout
    assert printed.splitlines() == [f"{new}/a", f"{new}/b c", f"{new}/d e"]


@pytest.mark.tier("all")
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_a_configured_cmake_build_builds_the_copy(folder):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nadd_executable(p p.c)\n"
    write(folder.root, {"CMakeLists.txt": lists, "p.c": "int main(){return 1;}"})
    write(folder.root, {".gitignore": "build"})
    folder.home = folder.home.with_name("home")
    build = "cmake --build build"
    subprocess.run(f"cmake -B build && {build}", shell=True, cwd=folder.root, check=True)
    run(folder, f"{build} && build/p", **{"p.c": b"int main(){return 0;}"})


@pytest.mark.tier("all")
@pytest.mark.skipif(not shutil.which("pnpm"), reason="needs pnpm")
def test_pnpm_adds_a_package_to_those_that_the_user_installed(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.root.with_name("user")))
    for name in "ab":
        package = {"package.json": f'{{"name": "{name}", "version": "1.0.0"}}', "index.js": ""}
        write(folder.root.with_name("package"), package)
        subprocess.run(["tar", "czf", f"project/{name}.tgz", "package"], cwd=folder.root.parent)
    write(folder.root, {"package.json": '{"scripts": {"test": "node node_modules/a"}}'})
    subprocess.run("pnpm add a@file:./a.tgz", shell=True, cwd=folder.root, check=True)
    run(folder, "pnpm test")
    ran = as_model(models_copy(folder), "pnpm add b@file:./b.tgz && node node_modules/b")
    assert ran.exit_code == 0, ran.output
    in_folder = Executor.local(Place(folder.root, folder.home, os.environ))
    assert (ran := anyio.run(in_folder.run, "pnpm test", 100)).exit_code == 0, ran.output


@pytest.mark.tier("all")
@pytest.mark.skipif(not shutil.which("poetry"), reason="needs Poetry")
def test_poetry_finds_the_user_s_environment_from_a_copy(folder, monkeypatch):
    monkeypatch.setenv("POETRY_CACHE_DIR", str(folder.root.with_name("poetry")))
    monkeypatch.setenv("POETRY_VIRTUALENVS_OPTIONS_NO_PIP", "true")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    write(folder.root, {"pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n'})
    write(folder.root, {"src/calc.py": "print('real')"})
    subprocess.run(["poetry", "run", "true"], cwd=folder.root, check=True)
    (packages,) = folder.root.with_name("poetry").glob("virtualenvs/*/lib/*/site-packages")
    write(packages, {"calc.pth": f"{folder.root}/src\n"})
    edit = {"src/calc.py": b"print('copy')"}
    assert run(folder, "poetry run python -c 'import calc'", **edit) == "copy\n"


def test_what_is_too_large_to_copy_is_read_where_it_is(folder, monkeypatch):
    monkeypatch.setattr(layout, "_LARGE_FILE_BYTES", 10)
    monkeypatch.setattr(layout, "_SMALL_FOR_WORK", (2, 100))
    monkeypatch.setattr(layout, "_COPIED_WITHOUT_OVERLAYS", (2, 100))
    write(folder.root, {".gitignore": "data\nbig", "big": "over ten bytes"})
    write(folder.root, {f"data/{name}": name for name in "abc"})
    command = "cat big data/a; ! { echo >> big || echo >> data/a; } 2>&-"
    view = models_copy(folder)
    assert as_model(view, command)[:2] == (0, "over ten bytesa")
    folder.root = view.path
    assert run(folder, command) == "over ten bytesa"


def test_what_a_container_has_left_as_root_stops_no_later_check(folder, monkeypatch):
    def unlink(path, really=os.unlink, **options):
        if str(path).endswith("root's"):
            raise PermissionError(path)
        really(path, **options)

    write(folder.root, {"a": ""})
    run(folder, 'mkdir d; touch "d/root\'s"')
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", unlink)
        assert run(folder, "ls") == "a\n"


def test_packages_are_copied_once_for_checks_and_once_for_models(folder):
    write(folder.root, {"a": "", "secret": "", "node_modules/kept": "1", "node_modules/lost": "2"})
    write(folder.root, {"node_modules/.bin/tool": f"echo {folder.root}"})
    users, inode = folder.root, "stat -c '%i %z %h' node_modules/kept"
    for_checks, first = run(folder, inode), models_copy(folder)
    for_models = as_model(first, inode).output
    assert as_model(first, "echo 3 > node_modules/lost; touch left").exit_code == 0
    folder.root = first.path
    assert run(folder, f"{inode}; cat node_modules/lost") == f"{for_checks}3\n"
    first.discard()

    folder.root = users
    second = models_copy(folder, is_hidden="secret".__eq__)
    seen = as_model(second, f"{inode}; cat node_modules/lost node_modules/.bin/tool; echo; ls")
    assert seen.output == f"{for_models}2echo {second.path}\na\nnode_modules\n"
    assert for_models.endswith(" 1\n")  # it is no hard link


@pytest.mark.parametrize("part", [".", "part"])
def test_a_model_finds_a_hidden_file_neither_in_the_real_folder_nor_in_git(folder, part):
    top = folder.root
    write(top / part, {"a": "", "secret": "the answer"})
    commit_all(top)
    folder.root, blob = top / part, git(top, "rev-parse", f"HEAD:./{part}/secret").decode().strip()
    view = models_copy(folder, is_hidden="secret".__eq__)
    object_file = top / ".git/objects" / blob[:2] / blob[2:]
    for command in (f"git show {blob}", "cat $0/secret", "cat $1"):
        paths = shlex.join([str(folder.root), str(object_file)])
        write(view.path, {"try": f"sh -c {shlex.quote(command)} {paths}"})
        assert as_model(view, "sh try").exit_code, command
    assert as_model(view, "git show HEAD:a").exit_code == 0


@pytest.mark.parametrize("kind", ["subfolder", "submodule"])
def test_a_model_commits_only_its_own_work_in_a_part_of_a_repository(folder, kind):
    top = folder.root
    write(top, {"other/b": "", "c": "", "part/a": ""})
    if kind == "submodule":
        commit_all(top / "part")
    commit_all(top)
    if kind == "submodule":
        git(top, "config", "-f", ".gitmodules", "submodule.part.path", "part")
        git(top, "submodule", "absorbgitdirs")
    folder.root = top / "part"
    commit = "git add -A && git -c user.name=a -c user.email=a commit -qm mine"
    shown = "git show --format= --name-only --relative; git show --format= --name-only | wc -l"
    ran = as_model(models_copy(folder), f"echo 1 > a; {commit} && {shown}")
    assert ran.output == "a\n1\n"
