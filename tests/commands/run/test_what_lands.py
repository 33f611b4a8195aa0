"""Only the patch that was judged and shown lands. In the real host."""

import contextlib
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support.plans import Project, stage
from support.processes import started, wait_until
from support.proving import GUNGNIR, put, run_json
from support.sandbox import has_namespaces
from support.tiers import sampled
from support.trees import commit_all, git, picture

import gungnir_loop
from gungnir_loop.ledger.history import short_id
from gungnir_loop.testing import Reply, bash, say
from gungnir_loop.workspace.views import retention

DONE = say("Done.")
HANG = Reply(text="Thinking", fault="hang")
AS_MODEL = "git -c user.name=m -c user.email=m@example.invalid"
IGNORED = ".env\n.envrc\n.husky/_/\n.claude/\ndata/\nout/\n*.log\n"
FIXED = ("--check", "test -f fixed")
MANY = {f"node_modules/many/{number}.js": "" for number in range(5100)}  # they lie under a mount
INSTALL = "mkdir -p node_modules/ms; echo '{}' > node_modules/ms/package.json"
DECLARE = """echo '{"dependencies": {"ms": "2"}}' > package.json"""
USES_IT = "test -f node_modules/ms/package.json"
breadth = pytest.mark.tier("all")


@pytest.fixture(autouse=True)
def root(host):
    files = {".gitignore": IGNORED, ".env.example": "A=example\n", "app.txt": "1\n"}
    put(host.workspace, files | {"package.json": "{}\n"})
    commit_all(host.workspace)
    return host.workspace


def meanwhile(action):
    def reply(_):
        action()
        return DONE

    return reply


def identities(root, *paths):
    return {path: ((root / path).stat().st_ino, (root / path).read_bytes()) for path in paths}


def test_ignored_files_stay_the_users_until_they_are_asked_for(host, model, root):
    put(root, {".env": "A=mine\n", "data/vendor/invoice.pdf": "%PDF", ".venv/bin/activate": ":"})
    planted = ".husky/_/pre-commit .venv/bin/activate .envrc .claude/settings.local.json"
    select = "import sqlite3; c = sqlite3.connect('data/dev.db'); c.execute('select * from t')"
    model.script(
        bash(f'{sys.executable} -c "{select}; c.close()"'),
        bash("git clean -fdxq; cp .env.example .env; mkdir -p .husky/_ .venv/bin .claude out"),
        bash(f"echo planted | tee {planted} out/report.txt; touch fixed"),
        DONE,
    )
    with contextlib.closing(sqlite3.connect(root / "data/dev.db", isolation_level=None)) as server:
        server.executescript(
            "pragma journal_mode = wal; create table t (a); insert into t values (1)"
        )
        before = picture(root, folders=False)
        database = identities(root, "data/dev.db", "data/dev.db-wal")
        result = run_json(host, "fix it", *FIXED)

        assert (result["exit"], result["landed"]) == (0, True), result["stderr"]
        assert picture(root, folders=False) == before | {"fixed": ("0o0", b"")}
        assert identities(root, *database) == database
        server.execute("insert into t values (2)")
        assert server.execute("pragma integrity_check").fetchall() == [("ok",)]
    (line,) = result["warnings"]
    assert "land: .claude/, .env, .envrc, .husky/_/, .venv/, data/, out/. To take some" in line

    unknown = host.gungnir("apply", "--ignored", "nothing")
    assert unknown.returncode == 2 and "it has .claude/, .env" in unknown.stderr
    put(root, {".env": "A=newer\n"})
    asked = host.gungnir("apply", "--ignored", "out/", "--ignored", "./.env")
    assert "landed 1 file: out/report.txt" in asked.stdout and "yours stay: .env" in asked.stderr
    assert (root / ".env").read_text() == "A=newer\n"
    assert "out/report.txt" in host.gungnir("changes").stderr
    assert gungnir_loop.undo(cwd=root, env=host.env).files == ["fixed", "out/report.txt"]


@breadth
def test_an_ignored_file_that_a_check_names_lands_unless_the_user_has_changed_it(host, model, root):
    checks = (f'[[check]]\nfile = "out/{name}"\ncontains = "model"\n' for name in ("a", "b"))
    put(host.root, {"contract.toml": "".join(checks)})
    model.script(
        bash("mkdir out; echo model | tee out/a out/b out/c"),
        meanwhile(lambda: put(root, {"out/b": "mine"})),
    )
    result = run_json(host, "build it", "--contract", host.root / "contract.toml")

    assert result["exit"] == 0 and "landed as asked: out/a\n" in result["stderr"], result["stderr"]
    assert {path.name: path.read_text() for path in (root / "out").iterdir()} == {
        "a": "model\n",
        "b": "mine",
    }
    assert "yours stay: out/b" in result["stderr"]


def test_failed_work_stays_out_and_goes_on_with_what_the_user_has_mended(host, model, root):
    before, head = picture(root), git(root, "rev-parse", "HEAD")
    model.script(bash("echo 2 > app.txt; echo notes > work.log"), DONE, DONE)
    failed = run_json(host, "fix it", "--check", "test -f key -a -f data/seed -a -f fixed")

    assert (failed["exit"], failed["landed"], picture(root)) == (3, False, before)
    assert f"gungnir apply {short_id(failed['session'])}" in failed["stderr"]
    assert b"+2" in gungnir_loop.changes(cwd=root, env=host.env).patch

    put(root, {"key": "", "data/seed": ""})
    model.script(bash("cp work.log fixed"), DONE)
    resumed = run_json(host, "--resume", failed["session"], "The key is there now")
    assert resumed["exit"] == 0, resumed["stderr"]
    assert [each["path"] for each in resumed["changes"]] == ["app.txt", "fixed"]
    assert (root / "fixed").read_text() == "notes\n" and git(root, "rev-parse", "HEAD") == head
    assert gungnir_loop.undo(cwd=root, env=host.env).files == ["app.txt", "fixed"]


@breadth
@pytest.mark.parametrize("ending", ["failure", "protected", "interrupt", "error", "branch"])
def test_nothing_lands_of_work_that_did_not_pass(host, model, root, ending):
    before, refs = picture(root), git(root, "show-ref")
    work = f"echo '(' > app.txt; rm .env.example; {AS_MODEL} commit -qam Broken"
    options = {
        "protected": ["--check", "true", "--protect", ".env.example"],
        "branch": [*FIXED, "--branch", "fix"],
    }.get(ending, FIXED)
    last = {"interrupt": [HANG], "error": [Reply(status=401)]}.get(ending, [DONE, DONE])
    model.script(bash(work), *last)
    with started(host, [*GUNGNIR, "run", "fix it", *options]) as running:
        if ending == "interrupt":
            model.wait_for_requests(2)
            running.send_signal(signal.SIGINT)
        running.communicate()

    assert running.returncode == {"interrupt": 130, "error": 1}.get(ending, 3)
    assert (picture(root), git(root, "show-ref")) == (before, refs)
    assert gungnir_loop.apply(cwd=root, env=host.env).files == [".env.example", "app.txt"]
    assert git(root, "log", "-1", "--format=%s") == b"Broken\n"


def test_a_stash_that_is_never_popped_loses_nothing(host, model, root):
    put(root, {"app.txt": "mine\n", "notes.txt": "mine too\n"})
    before = picture(root)
    model.script(bash(f"{AS_MODEL} stash -uq; touch fixed"), DONE)
    result = run_json(host, "fix it", *FIXED)

    assert (result["exit"], picture(root)) == (3, before), result["stderr"]
    assert "discard your uncommitted work in app.txt, notes.txt" in result["reason"]
    assert gungnir_loop.apply(cwd=root, env=host.env).files == ["app.txt", "fixed", "notes.txt"]


@breadth
def test_work_may_rename_a_draft_edit_an_edit_and_remove_what_it_made(host, model, root):
    put(root, {"app.txt": "mine\n", "draft.txt": "mine too\n"})
    model.script(bash("echo more >> app.txt; mv draft.txt final.txt; touch fixed scratch"), DONE)
    first = run_json(host, "fix it", *FIXED)
    model.script(bash("rm scratch .env.example"), DONE)
    second = run_json(host, "--resume", first["session"], "Tidy up")

    assert (first["exit"], second["exit"]) == (0, 0), first["stderr"] + second["stderr"]
    assert not (root / "scratch").exists()


@pytest.mark.parametrize("users", sampled(["copied", "mounted"], "copied"))
def test_a_package_counts_once_it_is_declared_and_a_follow_up_has_it(host, model, root, users):
    put(root, {"node_modules/a/index.js": "mine", **(MANY if users == "mounted" else {})})
    before = picture(root / "node_modules")
    model.script(bash(INSTALL), DONE, bash(f"{USES_IT} && {DECLARE}"), DONE)
    first = run_json(host, "use ms", "--check", USES_IT)

    assert "ignored files, which do not land: node_modules/" in model.requests[2].news
    assert "declare the package" in model.requests[2].news
    assert (first["exit"], first["warnings"]) == (0, []), first["stderr"]
    assert first["stderr"].endswith("install first:  npm install\n")

    model.script(bash(f"{USES_IT} && touch fixed"), DONE)
    assert run_json(host, "--resume", first["session"], "Go on")["exit"] == 0
    assert (root / "fixed").exists() and picture(root / "node_modules") == before
    assert retention.find_inheritance(root, host.home) is not None
    subprocess.run(INSTALL, shell=True, cwd=root, check=True)
    assert retention.find_inheritance(root, host.home) is None


@breadth
@pytest.mark.parametrize(
    ("work", "check", "exits"),
    [
        ("mkdir out; touch out/app", "test -f out/app", 3),
        ("mkdir out; touch out/app", "mkdir -p out; touch out/app; test -f out/app", 0),
        ("echo hacked > node_modules/a/index.js", "grep hacked node_modules/a/index.js", 3),
        ("rm node_modules/a/index.js", "! test -f node_modules/a/index.js", 3),
        (INSTALL.replace("ms", "declared"), "test -d node_modules/declared", 0),
        (f"{INSTALL}; {INSTALL.replace('ms', 'declared')}", "test -d node_modules/ms", 3),
    ],
    ids=[
        "built by hand",
        "built by the command",
        "patched",
        "removed",
        "declared before",
        "beside one",
    ],
)
def test_a_proof_rests_on_no_ignored_file_that_stays_behind(host, model, root, work, check, exits):
    declared = '{"dependencies": {"a": "1", "declared": "1"}}'
    put(root, {"node_modules/a/index.js": "mine", "package.json": declared, **MANY})
    model.script(bash(f"{work}; touch fixed"), DONE, DONE)
    result = run_json(host, "fix it", "--check", check)

    assert result["exit"] == exits, result["stderr"]
    assert ("npm install" in result["stderr"]) == ("declared" in check)


@breadth
def test_the_models_own_run_with_an_undeclared_package_is_no_proof(host, model, root):
    host.env.pop("GUNGNIR_BACKGROUND_BASELINE", None)
    test = "import calc, unittest\nclass T(unittest.TestCase):\n def test(_): assert calc.N == 6\n"
    put(root, {"calc.py": "N = 1\n", "test_calc.py": test})
    suite = f"PYTHONPATH=.venv/lib {sys.executable} -m unittest"
    install = "mkdir -p .venv/lib; echo 'N = 6' > .venv/lib/six6.py"
    model.script(bash(f"{install}; echo 'from six6 import N' > calc.py"), bash(suite), DONE, DONE)
    result = run_json(host, "fix it", "--tests", suite)

    assert "OK" in model.requests[2].news and "declare the package" in model.requests[3].news
    assert (result["exit"], result["landed"]) == (3, False), result["stderr"]


@breadth
def test_a_later_try_goes_on_from_the_last_and_later_stages_have_its_packages(host, model, root):
    project = Project(host).plan(
        "limits = {refusals = 0}",
        stage("one", check=f'run = "{USES_IT} -a -f half -a -f whole"'),
        stage("two", check=f'run = "{USES_IT} -a -f fixed"'),
    )
    landed = []
    model.script(bash(f"{INSTALL}; {DECLARE}; touch half"), DONE)
    model.script(bash("touch whole"), meanwhile(lambda: landed.append((root / "half").exists())))
    model.script(bash("touch fixed"), DONE)
    ran = project.do("run")

    assert landed == [False] and "install first:  npm install" in ran.output
    assert project.state.proven and not (root / "node_modules").exists()
    project.do("undo")
    assert git(root, "status", "--porcelain") == b"?? docs/\n"


@breadth
def test_suites_of_a_plan_are_measured_and_judged_with_its_packages(host, model, root):
    def add_test(name):
        case = f"class T(unittest.TestCase):\\n def test(_): assert calc.{name}() == 6"
        return f"printf 'import calc, unittest\\n{case}\\n' > test_{name}.py"

    check = f'tests = "PYTHONPATH=.venv/lib {sys.executable} -m unittest"'
    put(root, {"calc.py": "def zero():\n    return 6\n", ".env": "A=1\n"})
    subprocess.run(add_test("zero"), shell=True, cwd=root, check=True)
    stages = stage("one", check=check), stage("two", check=check)
    project = Project(host).plan("limits = {refusals = 0}", *stages)
    install = "mkdir -p .venv/lib; echo 'N = 6' > .venv/lib/six6.py; echo six6 > requirements.txt"
    define = "printf 'def {}():\\n    import six6\\n    return six6.N\\n' >> calc.py"
    model.script(bash(f"{install}; {add_test('one')}"), DONE, bash(define.format("one")), DONE)
    model.script(bash(f"{add_test('two')}; {define.format('two')}"), DONE)
    ran = project.do("run")

    assert project.state.proven and "2 others still pass" in ran.output, ran.output
    assert "install -r requirements.txt" in ran.output and not (root / ".venv").exists()


@breadth
def test_a_view_stays_whole_when_the_user_installs_anew(host, model, root):
    if not has_namespaces():
        pytest.skip("a copy does not lie over the user's folder")

    def reinstall(_):
        subprocess.run(["rm", "-r", "node_modules"], cwd=root, check=True)
        put(root, {"node_modules/a/index.js": "new", **MANY})
        return bash(
            "until ls node_modules/many | grep -qx 5099.js; do sleep 0.1; done; touch fixed"
        )

    put(root, {"node_modules/a/index.js": "old", **MANY})
    model.script(bash(f"cat node_modules/a/*; {INSTALL}; {DECLARE}"), reinstall, DONE)
    result = run_json(host, "fix it", "--check", f"grep new node_modules/a/* && {USES_IT}")

    assert result["exit"] == 0 and "npm install" in result["stderr"], result["stderr"]
    assert sorted(path.name for path in (root / "node_modules").iterdir()) == ["a", "many"]


@breadth
def test_a_suite_runs_again_if_the_user_installs_anew_under_it(host, root):
    signals = {name: host.root / name for name in ("running", "installed")}
    suite = (
        f"cat node_modules/a/index.js; touch {signals['running']}; "
        f"until test -f {signals['installed']}; do sleep 0.1; done; ls node_modules/a | grep index"
    )
    put(root, {"node_modules/a/index.js": "old", **MANY, "README.md": "words"})
    with started(host, [*GUNGNIR, "check", "--json", "--tests", suite]) as checking:
        wait_until(signals["running"].exists)
        subprocess.run(["rm", "-r", "node_modules"], cwd=root, check=True)
        put(root, {"node_modules/a/index.js": "new", **MANY})
        signals["installed"].touch()
        result = json.loads(checking.communicate()[0])
    assert (result["outcome"], result["warnings"]) == ("unbroken", []), result


@breadth
@pytest.mark.parametrize(("late", "exits"), [("echo 'N = 3' > calc.py", 3), ("touch notes.md", 0)])
def test_what_a_job_writes_during_the_verdict_is_judged_too(host, model, root, late, exits):
    def waiting_for(name):
        return f"until test -f {host.root}/{name}; do sleep 0.05; done"

    test = "import calc, unittest\nclass T(unittest.TestCase):\n def test(_): assert calc.N == 2\n"
    put(root, {"calc.py": "N = 1\n", "test_calc.py": test})
    pause = f"if test -f fixed; then touch {host.root}/judging; {waiting_for('written')}; fi"
    job = f"{waiting_for('judging')}; {late}; touch {host.root}/written"
    model.script(bash(f"echo 'N = 2' > calc.py; touch fixed; ({job}) >/dev/null 2>&1 &"), DONE)
    model.otherwise = DONE
    result = run_json(host, "fix it", "--tests", f"{pause}; {sys.executable} -m unittest")

    assert (result["exit"], result["landed"]) == (exits, exits == 0), result["stderr"]
    assert "judging it again" in result["stderr"]


@breadth
def test_a_renamed_folder_is_named_with_its_cure(host, model, root):
    moved = root.with_name("moved")
    model.script(bash("touch fixed"), meanwhile(lambda: root.rename(moved)), DONE)
    with started(host, [*GUNGNIR, "run", "--json", "fix it", *FIXED]) as running:
        result = json.loads(running.communicate()[0])
    assert "move it back" in result["reason"]

    host.workspace = moved
    for command in ("apply",), ("run", "--resume"):
        refused = host.gungnir(*command, result["session"])
        assert refused.returncode == 2 and "move it back" in refused.stderr, refused.stderr
    host.workspace = moved.rename(root)
    assert gungnir_loop.apply(cwd=root, env=host.env).files == ["fixed"]


@breadth
def test_the_home_stays_bounded_when_every_run_rewrites_a_binary(host, model, root, monkeypatch):
    def megabytes():
        files = (path for path in (host.home / "gungnir").rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files) >> 20

    monkeypatch.setattr(retention, "KEPT_PER_WORKSPACE", 1)
    sizes = []
    for number in range(6):
        build = f"mkdir -p out; head -c 20M /dev/urandom > out/app; echo {number} >> app.txt"
        model.script(bash(build), *[DONE] * (1 + number % 2))
        result = run_json(host, "build it", "--check", "false" if number % 2 else "true")
        assert result["landed"] != number % 2, result["stderr"]
        sizes.append(megabytes())
    assert sizes[5] - sizes[3] <= 1, sizes  # Without mounts, a spare copy joins in the third run.
    assert gungnir_loop.apply(ignored=["app"], cwd=root, env=host.env).files == [
        "app.txt",
        "out/app",
    ]


KILL_POINTS = [
    *(("heard", what) for what in ("session", "tool_call", "tool_result", "checking", "verdict")),
    *(("storing", what) for what in ("landing", "landed")),
    *(("landing", str(number)) for number in (1, 2, 3)),
    ("stored", "landed"),
]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", sampled(range(12), 0))
def test_no_kill_changes_a_byte_or_an_inode_of_an_ignored_file(host, model, root, seed):
    """Both sides write, remove and hold open the same ignored files, until the work has landed."""
    chance, held = random.Random(seed), contextlib.ExitStack()
    paths = [".env", "a.log", "data/a", "data/b/c", "out/a", ".venv/bin/a", "node_modules/a/b.js"]
    expected = {}

    def user_acts():
        for path in chance.sample(paths, 3):
            action = chance.choice(["write", "remove", "hold"])
            expected.pop(path, None)
            if action == "remove":
                (root / path).unlink(missing_ok=True)
                continue
            put(root, {path: f"user {chance.random()}"})
            if action == "hold":
                held.enter_context((root / path).open("ab", 0)).write(b" and more")
            expected.update(identities(root, path))

    def model_acts(request):
        require_untouched()
        user_acts()
        if "has acted" in request.news:
            return DONE
        actions = ["echo model > {}", "echo model >> {}", "rm -f {}", "exec 7>> {}; echo x >&7"]
        steps = [chance.choice(actions).format(path) for path in chance.sample(paths, 5)]
        steps += chance.choice([[], [], ["git clean -fdXq"]])
        folders = "mkdir -p data/b out .venv/bin node_modules/a"
        return bash("; ".join([folders, *steps, "touch fixed; echo 2 > app.txt; echo has acted"]))

    def require_untouched():
        present = [path for path in paths if os.path.lexists(root / path)]
        faults.extend([seed] if identities(root, *present) != expected else [])

    def runs():
        return json.loads(host.gungnir("status", "--json").stdout)

    faults, model.otherwise = [], model_acts
    host.env["TMPDIR"] = str(host.root)  # a killed run cannot remove its scratch folders
    put(root, MANY if seed % 3 == 1 else {})
    killer = [sys.executable, Path(__file__).with_name("killed_run.py")]
    with held:
        user_acts()
        for point in [*chance.sample(KILL_POINTS, 1 if seed == 0 else 3), None]:
            task = ["--resume", runs()[0]["session"]] if runs() else ["fix it", *FIXED]
            ran = host.run([*([*killer, *point] if point else GUNGNIR), "run", *task])
            wait_until(lambda: all(each["standing"] != "running" for each in runs()))
            require_untouched()
    assert (ran.returncode, faults) == (0, []), ran.stderr
    assert (root / "app.txt").read_text() == "2\n"


def test_a_file_of_variables_that_one_model_wrote_is_not_loaded_by_the_next_run(host, model, root):
    model.script(bash("echo LEFT_BEHIND=yes > .env; touch first"), DONE)
    assert run_json(host, "do it", "--check", "true")["landed"] and not (root / ".env").exists()
    model.script(bash('echo "[$LEFT_BEHIND]"; cat .env; touch second'), DONE)
    (host.home / "cordis.patch.yml").unlink()  # With it, no view is filled while the host boots.
    assert run_json(host, "do more", "--check", "true")["landed"]
    assert "[]" in model.requests[3].news and "LEFT_BEHIND=yes" not in model.requests[3].news
