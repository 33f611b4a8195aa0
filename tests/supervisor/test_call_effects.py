"""What the arguments of a call tell of its effects."""

import pytest

from gungnir_loop.driver.facts import PendingCall
from gungnir_loop.judge.lock import Lock
from gungnir_loop.supervisor.call_effects import (
    SuiteCall,
    as_suite_call,
    edits_a_saved_file,
    only_reads,
)


@pytest.mark.parametrize(
    "command",
    [
        "ls -la && cat 'my file.py' | head -20",
        "grep -rn 'a|b' src 2>/dev/null; git diff --stat",
        "cd src && sed -n 10,40p calc.py",
        "find . -name '*.py' | wc -l",
    ],
)
def test_a_command_that_plainly_reads_may_run_beside_a_suite(command):
    assert only_reads(PendingCall("bash", {"command": command}, "/"))


@pytest.mark.parametrize(
    "command",
    [
        *("", "pytest", "./ls", "A=1 ls", "ls; make", "ls\nmake", "ls & make", "ls |& make"),
        *("cat a > b", "cat $(make)", "cat `make`", "cat <(make)", "(make)", "ls;(make)", "ls 'a"),
        *("find . -delete", "find . -exec rm {} +", "rg --pre ./run x", "git -c a=b status"),
        *("git diff --output=x", "git checkout .", "sed -i 1d a", "sed -n 1p -i a", "sed -n 1wb a"),
        "ls #'\nmake #'",
        "ls " + "a" * 5000,
    ],
)
def test_any_other_command_may_change_anything(command):
    assert not only_reads(PendingCall("bash", {"command": command}, "/"))


def test_an_edit_is_harmless_to_a_baseline_only_if_a_snapshot_holds_its_file(tmp_path):
    (tmp_path / "link").symlink_to("packages")
    lock = Lock({"": "packages/\n"}, {}, unsaved=["large.bin"])

    def is_saved(path, tool="write"):
        call = PendingCall(tool, {"file_path": path}, str(tmp_path))
        return edits_a_saved_file(call, tmp_path, lock)

    assert is_saved("src/calc.py")
    assert not any(map(is_saved, ["packages/a", "link/a", "../a", ".git/config", "large.bin"]))
    assert not is_saved("src/calc.py", tool="a plugin's tool")


@pytest.mark.parametrize(
    ("command", "arguments", "expected"),
    [
        ("pytest -q", {"command": "pytest -q 2>&1", "timeoutMs": "9000"}, SuiteCall()),
        ("pytest -q", {"command": "cd {root} && pytest -q", "workdir": "."}, SuiteCall()),
        ("pytest -q", {"command": "pytest -q 2>&1 | tail -n 30"}, SuiteCall(30)),
        ("lint && test", {"command": "lint && test"}, SuiteCall()),
        ("lint && test", {"command": "lint && test 2>&1 | tail -3"}, None),
        ("pytest -q", {"command": "pytest -q -k one"}, None),
        ("pytest -q", {"command": "A=1 pytest -q"}, None),
        ("pytest -q", {"command": "pytest -q; rm a"}, None),
        ("pytest -q", {"command": "pytest -q", "workdir": "sub"}, None),
        ("pytest -q", {"command": "pytest -q", "run_in_background": "true"}, None),
        ("pytest -q", {"command": "pytest -q", "sandbox_permissions": "danger-full-access"}, None),
    ],
)
def test_only_the_contracts_own_command_is_answered(tmp_path, command, arguments, expected):
    arguments = {name: value.format(root=tmp_path) for name, value in arguments.items()}
    call = PendingCall("bash", arguments, str(tmp_path))
    assert as_suite_call(call, command, tmp_path) == expected
