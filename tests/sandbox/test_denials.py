"""A check that the sandbox denied a file is inconclusive, and one that only says so fails."""

import shlex
import socket
import sys
import tempfile

import pytest
from support.proving import put
from support.sandbox import needs_bubblewrap
from support.trees import commit_all

import gungnir_loop
from gungnir_loop.sandbox.denials import denied_paths


def statuses(user, *commands):
    result = gungnir_loop.check(checks=commands, cwd=user.workspace, env=user.env)
    return [verdict.status for verdict in result.checks]


def test_a_denial_on_standard_output_is_inconclusive_and_a_mocked_one_is_not(user):
    mocked = "echo 'FAILED tests/test_it.py - OSError: [Errno 30] Read-only file system'; false"
    assert statuses(user, "touch ~/x 2>&1", mocked) == ["inconclusive", "fail"]


@pytest.mark.skipif(sys.prefix.startswith("/tmp/"), reason="the sandbox hides a pytest in /tmp")
def test_a_denial_that_pytest_reports_is_inconclusive_and_a_plain_failure_is_not(user):
    denied = f"def test_denied(): open('{user.home}/x', 'w')\n"
    mocked = "def test_wrong(): raise OSError(30, 'Read-only file system')\n"
    put(user.workspace, {"test_it.py": denied + mocked})
    pytest_ = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q -k"
    assert statuses(user, f"{pytest_} denied", f"{pytest_} wrong") == ["inconclusive", "fail"]


@needs_bubblewrap
def test_a_socket_that_the_sandbox_hides_is_named_with_a_cure_that_works(user):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/.s.PGSQL.5432")
        server.listen()
        connects = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
        client = f"{shlex.quote(sys.executable)} -c '{connects}' $0 || ! echo \\\"$0\\\" failed"
        there, absent = (client.replace("$0", each) for each in (path, f"{folder}/none"))
        here = {"cwd": user.workspace, "env": user.env}
        assert statuses(user, there, absent) == ["inconclusive", "fail"]
        assert gungnir_loop.check(checks=[there], writable=[path], **here).exit_code == 0
        put(user.workspace, {"a.py": ""})
        commit_all(user.workspace)
        with pytest.raises(gungnir_loop.UsageError, match=f"hides the socket .* --writable {path}"):
            gungnir_loop.check(tests=there, **here)


@pytest.mark.parametrize(
    ("output", "paths"),
    [
        ("/bin/bash: line 1: /a/b: Read-only file system", ["/a/b"]),
        ("mkdir: cannot create directory '/a b': Read-only file system", ["/a b"]),
        ("OSError: [Errno 30] Read-only file system: '../a'", ["../a"]),
        ("Error: EROFS: read-only file system, mkdir '/a'", ["/a"]),
        ("failed to initialize build cache at /a: mkdir /a/00: read-only file system", ["/a/00"]),
        (
            "error: failed to create `/a`\n\nCaused by:\n  Read-only file system (os error 30)",
            ["/a"],
        ),
        ("java.io.FileNotFoundException: /a/b.lck (Read-only file system)", ["/a/b.lck"]),
        ("FAILED tests/a.py - OSError: [Errno 30] Read-only file system", []),
        ("a.py:1: PytestCacheWarning: cannot write /a: Read-only file system", []),
    ],
)
def test_the_path_of_a_denial_is_found_in_each_tools_words(output, paths):
    assert denied_paths(output) == paths
