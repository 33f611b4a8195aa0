import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from support.processes import is_gone, wait_until
from support.proving import put, run_json
from support.quick_boot import LeanHost
from support.sandbox import has_bubblewrap, require_landlock

import gungnir_loop
from gungnir_loop.contract.model import Grants
from gungnir_loop.errors import UsageError
from gungnir_loop.place import Place
from gungnir_loop.sandbox import backends
from gungnir_loop.sandbox.confinement import Confinement
from gungnir_loop.sandbox.executor import Executor
from gungnir_loop.testing import bash, say

PACKAGE = Path(gungnir_loop.__file__).parent


def test_a_path_that_holds_our_home_or_installation_or_lies_in_one_is_not_writable(user):
    home = user.gungnir_home
    for path in ("/", user.folder, home, home / "gungnir", sys.prefix, PACKAGE, PACKAGE / "judge"):
        with pytest.raises(UsageError, match=r"Gungnir's (home|installation)"):
            user.confined("true", [str(path)])
    assert user.confined(f"touch '{home}2/a'", [f"{home}2"]).exit_code == 0


def test_no_writable_path_can_be_pointed_elsewhere(user):
    inner, nested = user.workspace / "inner", user.home / "outer" / "nested"
    writable = [str(inner), str(nested), str(nested.parent)]
    victim = user.folder / "victim"
    victim.mkdir()
    assert user.confined(f"ln -s {victim} {inner} && ln -s {victim} {nested}", writable)[0] == 0
    assert user.confined(f"touch {victim}/a", writable).denied
    with pytest.raises(UsageError, match="has become a link"):
        user.confined("true", [str(nested)])


def test_a_home_inside_the_workspace_can_be_neither_written_nor_moved(user):
    user.gungnir_home = user.workspace / "data" / "home"
    assert user.confined('mkdir "$UV_CACHE_DIR"').exit_code == 0
    if has_bubblewrap():  # Landlock can close the home only with the folders that hold it
        assert user.confined("touch data/mine").exit_code == 0
    for command in ("touch data/home/a", "mv data/home data/b", "mv data b"):
        assert user.confined(command).exit_code == 1


def test_each_workspace_has_its_own_cache_and_one_that_is_writable_stays_where_it_is(user):
    first = user.confined("echo $UV_CACHE_DIR").output
    user.workspace = user.folder / "second"
    user.workspace.mkdir()
    assert user.confined("echo $UV_CACHE_DIR").output not in (first, "\n")
    assert user.confined("echo $UV_CACHE_DIR", [str(user.home / ".cache/uv")]).output == "\n"
    user.env["UV_CACHE_DIR"] = ".uv"
    assert user.confined("echo $UV_CACHE_DIR").output == ".uv\n"


def test_a_link_planted_in_the_cache_leads_no_loan_outside_it(user):
    assert user.confined(f'ln -s {user.folder} "$CARGO_HOME"').exit_code == 0
    put(user.home, {".cargo/config.toml": ""})
    user.confined("true")
    assert not (user.folder / "config.toml").exists()


def test_a_bwrap_that_fails_gives_way_to_landlock_and_none_of_the_workspace_is_tried(user):
    require_landlock()
    put(user.workspace, {"bin/bwrap": f"#!/bin/sh\n> {user.folder}/ran"})
    put(user.home, {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1"})
    for folder in (user.workspace / "bin", user.home):
        (folder / "bwrap").chmod(0o755)
    user.env["PATH"] = f"{user.workspace}/bin:{user.home}:{user.env['PATH']}"
    ran = user.confined("touch mine && touch ~/theirs")
    assert (ran.denied, "Permission denied" in ran.output) == (True, True)
    assert (user.workspace / "mine").exists() and not (user.folder / "ran").exists()


def test_with_the_sandbox_lifted_nothing_is_left_running(user):
    executor = Executor.local(Place(user.workspace, user.gungnir_home, user.env), no_sandbox=True)
    ended = anyio.run(executor.run, "sleep 600 & echo $!", 90)
    late = anyio.run(executor.run, "setsid sleep 600 & echo $!; wait", 1)
    assert (ended.timed_out, late.timed_out, ended.confined) == (False, True, False)
    assert wait_until(lambda: is_gone(int(ended.output)) and is_gone(int(late.output)))


def test_the_wrapper_keeps_text_as_text_and_opens_nothing_in_read_only_mode(user):
    opened = user.home / "it's $(odd) {a}"
    put(user.workspace, {"startup": f"touch {user.folder}/ran"})
    put(user.home, {".ssh/key": "made up"})
    place = Place(user.workspace, user.gungnir_home, user.env)
    wrapper = Confinement.of(place, Grants([opened])).wrapper_command()
    env = user.env | {"BASH_ENV": str(user.workspace / "startup")}
    command = ["--", "sh", "-c", 'touch "$2/a"', "--bind", "--", opened]
    for arguments, status in (
        (backends.READ_ONLY, 1),
        (backends.workspace_write(user.workspace), 0),
    ):
        ran = subprocess.run([*wrapper, *arguments, *command], env=env, capture_output=True)
        assert ran.returncode == status
        unseen = ["--", "sh", "-c", '! cat "$0" 2> /dev/null', user.home / ".ssh/key"]
        assert subprocess.run([*wrapper, *arguments, *unseen]).returncode == 0
    assert not (user.folder / "ran").exists()


def test_the_models_commands_share_the_caches_only_under_gungnir_run(user, model):
    host = LeanHost(user.folder, model)
    del host.env["DSH_PERMISSION_MODE"]
    host.env.pop("UV_CACHE_DIR", None)
    opened = user.home / "opened"
    work = bash(f'touch {opened}/a {user.home}/b; [ "$UV_CACHE_DIR" ] && mkdir "$UV_CACHE_DIR"')
    checks = ("--check", 'test -d "$UV_CACHE_DIR"', "--check", "pytset || true")
    model.script(work, say("Done"), when="with a contract")
    result = run_json(host, "with a contract", *checks, "--writable", opened)
    assert result["outcome"] == "unbroken"
    assert any("pytset is not on PATH" in text for text in result["warnings"])
    assert list(user.files_at_home()) == [opened / "a"]

    if not has_bubblewrap():
        return  # the host alone then runs no command
    model.script(bash(f'touch {opened}/c; echo "[$UV_CACHE_DIR]"'), say("Done"), when="with none")
    assert host.headless("with none").returncode == 0
    assert "[]" in model.requests[-1].text
    assert list(user.files_at_home()) == [opened / "a"]
