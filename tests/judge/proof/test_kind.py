"""The check itself: its settings, its runs, commands that it cannot read, and runner plugins."""

import pytest
from support.projects import LANGUAGES
from support.python_plugin import put_plugin

from gungnir_loop import UsageError, check
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.judge.kinds.tests import Tests

PY = LANGUAGES["unittest"]
ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
BUG, FIX = ({"add.py": f"import sys\nprint(eval('{op}'.join(sys.argv[1:])))\n"} for op in "-+")
ADD = "python -S add.py"


def shell_tests(*cases):
    return {"check.sh": "".join(f"[ $({ADD} {a} {b}) = {c} ] || exit 1\n" for _, a, b, c in cases)}


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"expect": "kept"}, 'expect: must be "fixed", or "same"'),
        ({"may_fail": "a*"}, "may_fail: must be a list"),
        ({"may_change": [1]}, "may_change: must be a list of patterns"),
        ({"paths": ["../spec"]}, "paths: .* is not inside the workspace"),
        ({"report": "/tmp/a.xml"}, "report: .* is not inside the workspace"),
        ({"timeout": "soon"}, "timeout: "),
    ],
)
def test_a_faulty_table_is_refused_with_its_key(tmp_path, keys, fault):
    with pytest.raises(UsageError, match=fault):
        parse_contract({"check": [{"tests": "pytest", **keys}]}, "file", tmp_path, [Tests()])


@pytest.mark.parametrize(
    ("command", "keys", "cure"),
    [
        ("pytset -q", {}, "pytset: command not found; install"),
        ("python -S -m pytest", {}, "No module named pytest; install"),
        ("touch ~/cache", {}, "denied it .*/cache; .* --writable"),
        ("sleep 60", {"timeout": "1s"}, "did not end within 1s; .*timeout"),
    ],
)
def test_a_command_that_cannot_run_at_the_lock_is_a_usage_error(project, command, keys, cure):
    project.commit(BUG)
    with pytest.raises(UsageError, match=cure):
        project.check(contract=project.contract(tests=command, **keys))


@pytest.mark.parametrize(
    ("old", "changes", "status", "runs"),
    [
        ([SUM], FIX, "pass", 2 + 6),
        ([SUM], FIX | shell_tests(SUM, ZERO), "open", 2 + 7),
        ([ZERO], FIX | shell_tests(SUM, ZERO), "open", 1 + 8),
        ([ZERO], FIX, "open", 1 + 1),
        ([SUM], {"notes": ""} | shell_tests(ZERO), "fail", 2 + 2),
        ([("sum", 1, 2, -1)], FIX | shell_tests(SUM), "open", 1 + 8),
    ],
)
def test_an_unknown_runner_is_one_test_and_costs_no_needless_run(
    project, old, changes, status, runs
):
    project.commit(BUG | shell_tests(*old))
    project.change(changes)
    command, events = "sh check.sh", []
    verdict = project.check(command, on_event=events.append)
    assert (verdict.status, sum("experiment" in each for each in events)) == (status, runs)
    assert ("by its exit status" in verdict.summary) == (status == "pass")
    if status == "open" and "check.sh" in changes:
        changed = [("changed", (command,))] if old[0] not in (SUM, ZERO) else []
        assert [(each.kind, each.tests) for each in verdict.items] == [
            *changed,
            ("exit-status", ()),
        ]
        assert project.check(command, may_change=[command]).status == "pass"


def test_a_recipe_that_no_longer_runs_an_unknown_runner(project):
    project.needs("make")
    project.commit(BUG | shell_tests(SUM) | {"Makefile": "test:\n\tsh check.sh\n"})
    project.change({"Makefile": "test:\n\ttest -f notes\n", "notes": ""})
    assert "only because the tests or their settings" in project.check("make test").summary


def test_what_the_suite_writes_is_not_taken_for_work(project):
    project.commit(FIX | shell_tests(SUM))
    project.user.unconfined("echo 0 >last-run.log")
    assert "no file changed" in project.check("echo 0 >last-run.log", expect="same").summary


def test_paths_name_test_files_and_a_negation_names_code(project):
    files = {"tests/add.py": BUG["add.py"], "answer.txt": "3"}
    contract = project.contract(
        tests="[ $(python -S tests/add.py 1 2) = $(cat answer.txt) ]",
        paths=["answer.txt", "!tests/add.py"],
    )
    project.commit(files)
    project.change({"answer.txt": "-1"})
    assert project.check(contract=contract).status == "fail"
    project.change(files | {"tests/add.py": FIX["add.py"]})
    assert project.check(contract=contract).status == "pass"


TAP_PLUGIN = """
from gungnir_loop import hookimpl
from gungnir_loop.runners import Case, Runner

class Tap(Runner):
    name = "tap"
    test_files = ("*.t",)

    def attach(self, setup):
        setup.shim("sh", '[[ $1 == *.t ]] && claim tap && exec "$real" "$@" >"$report"')

    def read(self, report):
        for line in report.splitlines():
            yield Case(line.partition(" - ")[2], "pass" if line.startswith("ok") else "fail")

@hookimpl
def gungnir_test_runners():
    return [Tap()]
"""


def test_a_plugin_adds_a_runner(project, tmp_path_factory, monkeypatch):
    packages = tmp_path_factory.mktemp("packages")
    put_plugin(packages, "tap_runner", TAP_PLUGIN)
    monkeypatch.syspath_prepend(packages)
    project.commit(BUG | {"add.t": "echo ok - loads\n"})
    project.change(
        FIX | {"add.t": f"echo ok - loads\n[ $({ADD} 1 2) = 3 ] || printf 'not '\necho ok - adds\n"}
    )
    assert project.check("sh add.t").summary == (
        "adds failed on the old code and passes now; 1 other still passes"
    )


def test_an_edit_that_keeps_size_and_second_is_seen_by_each_run_and_by_the_user(project):
    project.commit(PY.code("a - b") | PY.tests(ZERO))
    project.change({".git/info/exclude": "__pycache__\n"} | PY.code("a + b") | PY.tests(ZERO, SUM))
    project.user.unconfined(PY.command)
    # The suite itself compiles whatever it finds, as build tools do.
    command = f"env -u PYTHONDONTWRITEBYTECODE {PY.command}"
    assert check(tests=command, cwd=project.root, env=project.user.env).outcome == "proven"
    project.user.unconfined(PY.command)
