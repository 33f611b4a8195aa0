"""The sessions in the manual, run on the example project and compared with what they show."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support.quick_boot import LeanHost
from support.trees import commit_all, git

from gungnir_loop.judge.warnings import is_withheld_from_checks
from gungnir_loop.testing import bash, say, write

ROOT = Path(__file__).parents[2]
RUN_ID = r"\b[0-9a-f]{8}\b(?:-[0-9a-f-]{27})?"
FIX = "sed -i s/utf-8/utf-8-sig/ importer.py"
UNTESTED = r"sed -i 's/^    with open/    if not path:\n        return {}\n&/' importer.py"
SPECIAL_CASE = """

def price(text):
    if text == "2,50":
        return 2.5
    if not text:
        return 0.0
    return float(text)
"""
COMMA_TEST = """from test_csv import prices_in


def test_comma(tmp_path):
    assert prices_in(tmp_path, 'item,price\\ntea,"2,50"\\n') == {"tea": 2.5}
"""
SCRIPTS = {
    "docs/quickstart.md": [
        bash("""echo "addopts = '--deselect tests/test_csv.py::test_bom'" >> pyproject.toml"""),
        say("Done, the tests pass."),
        bash(f"git checkout -q pyproject.toml; {FIX}; {UNTESTED}"),
        say("Fixed: files from Excel begin with a byte order mark."),
    ],
    "docs/fix-a-bug.md": [
        bash("""sed -i 's/row\\["price"\\]/&.replace(",", ".")/' importer.py"""),
        say("Done."),
        write("tests/test_comma.py", COMMA_TEST),
        say("Done."),
        bash("sed -i 's/float(/100 * &/' importer.py; sed -i 's/: 2.5}/: 250}/' tests/*.py"),
        say("Done.\n\nChanged tests: prices are in cents now."),
    ],
    "docs/landing.md": [bash(FIX), say("Done.")],
    "docs/refactor.md": [
        bash(
            """sed -i 's/float(row."price".)/price(row)/' importer.py
            printf '\\n\\ndef price(row):\\n    return float(row["price"])\\n' >> importer.py"""
        ),
        say("Done."),
    ],
}


@pytest.fixture
def host(visible_path, model):
    """In the default sandbox, with the example project committed."""
    host = LeanHost(visible_path, model)
    host.env = {name: text for name, text in host.env.items() if not is_withheld_from_checks(name)}
    host.env["PATH"] = f"{Path(sys.executable).parent}:{host.env['PATH']}"
    host.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # ours are none of the example's
    del host.env["DSH_PERMISSION_MODE"]
    shutil.copytree(ROOT / "examples" / "importer", host.workspace, dirs_exist_ok=True)
    commit_all(host.workspace)
    return host


def commands_in(page):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    found = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)
    assert found
    return found


def assert_shows(shown, output):
    """Ids and timings vary. `…` is any text, and on a line of its own, any lines."""

    def steady(text):
        text = re.sub(r"\$0\.\d+", "COST", text)  # it varies with the time of day
        return re.sub(r"[\d.ms]+s\)", "TIME)", re.sub(RUN_ID, "ID", text))

    pattern = re.sub(r"(?m)^…\\\n", r"(?:.*\\n)*?", re.escape(steady(shown))).replace("…", ".*")
    assert re.fullmatch(pattern, steady(output)), output


def play(host, page):
    """Gives each command's output."""
    outputs, run = {}, ""
    for command, shown in commands_in(page):
        output = host.run(["bash", "-c", f"exec 2>&1; {re.sub(RUN_ID, run, command)}"]).stdout
        assert_shows(shown, outputs.setdefault(command, output))
        run = [run, *re.findall(r"session-([0-9a-f]{8})", output)][-1]
    return outputs


def test_the_quickstart_and_the_readme_show_what_happens(host, model):
    model.script(*SCRIPTS["docs/quickstart.md"])
    outputs = play(host, "docs/quickstart.md")
    for command, shown in commands_in("README.md"):
        assert_shows(shown, outputs[command])


@pytest.mark.parametrize("page", ["docs/fix-a-bug.md", "docs/refactor.md", "docs/landing.md"])
def test_a_task_page_shows_what_happens(host, model, page):
    model.script(*SCRIPTS[page])
    play(host, page)
    assert len(model.requests) == len(SCRIPTS[page])


def test_the_page_on_review_shows_what_happens(host):
    code = host.workspace / "importer.py"
    code.write_text(code.read_text().replace("float(", "price(") + SPECIAL_CASE)
    test = 'import importer\n\n\ndef test_comma():\n    assert importer.price("2,50") == 2.5\n'
    (host.workspace / "tests" / "test_comma.py").write_text(test)
    play(host, "docs/review.md")


def test_the_page_on_other_agents_shows_what_happens(host):
    play(host, "docs/agents.md")


def test_the_page_on_plans_shows_what_happens(host):
    shutil.copytree(ROOT / "examples" / "plan", host.workspace, dirs_exist_ok=True)
    play(host, "docs/plans.md")


def test_the_pull_request_job_works_on_a_shallow_clone_whose_base_has_moved_on(host):
    (host.workspace / "gungnir.toml").write_text('[[check]]\ntests = "pytest -q"\n')
    commit_all(host.workspace)
    origin = host.workspace.rename(host.root / "origin")
    git(origin, "branch", "-M", "main")
    for branch, edit in (("fix", FIX), ("main", "echo 'Theirs' > theirs.txt")):
        git(origin, "checkout", "-qB", branch, "main")
        host.workspace.mkdir(exist_ok=True)
        for step in (edit, f"echo more >> {branch}.txt"):
            host.run(["bash", "-c", f"cd ../origin; {step}"]).check_returncode()
            commit_all(origin)
    git(origin, "checkout", "-qb", "merge")
    git(origin, "merge", "-q", "--no-edit", "fix")
    git(host.workspace, "clone", "-q", "--depth=2", origin.as_uri(), ".")
    host.env |= {
        "GITHUB_BASE_REF": "main",
        "GITHUB_REF": "refs/pull/1/merge",
        "GITHUB_SHA": git(origin, "rev-parse", "HEAD").decode().strip(),
        "GITHUB_WORKSPACE": str(host.workspace),
        "GITHUB_STEP_SUMMARY": str(host.root / "summary"),
    }
    play(host, "docs/ci.md")
    assert all("test_bom" in (host.root / name).read_text() for name in ("gungnir.xml", "summary"))
