"""Projects of several packages: each is run, whatever is cached, and has ids of its own."""

import json
from pathlib import Path

import pytest
from support.projects import LANGUAGES
from support.tiers import sampled

ZERO, SUM = ("zero", 1, 0, 1), ("sum", 1, 2, 3)
JAVA = Path(__file__).parents[2] / "trials" / "java"
pytestmark = pytest.mark.tier("default")


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def two_packages(folder):
    """Package b uses a without saying so, so no cache sees that a change to a concerns it."""
    it = LANGUAGES["node"]
    root = {"name": "root", "packageManager": "npm@10.0.0", "workspaces": ["packages/*"]}
    files = {
        "package.json": json.dumps(root),
        "turbo.json": '{"tasks": {"test": {}}}',
        "nx.json": '{"targetDefaults": {"test": {"cache": true}}}',
        ".gitignore": "node_modules\n.turbo\n.nx\n",
        "packages/b/calc.js": "module.exports = require('../a/calc.js')\n",
    }
    for name in "ab":
        manifest = {"name": name, "version": "1.0.0", "scripts": {"test": "node --test"}}
        files |= under(f"packages/{name}", {"package.json": json.dumps(manifest)})
    files |= under("packages/a", it.code("a + b") | it.tests(ZERO))
    folder.put(files | under("packages/b", it.tests(ZERO, SUM)))
    folder.env |= {"TURBO_TELEMETRY_DISABLED": "1", "NX_DAEMON": "false", "NX_NO_CLOUD": "true"}
    assert folder.shell("git init -q && npm install --offline --no-audit").exit_code == 0
    return it


NPM = "npm test --workspaces"
TURBO = ["turbo run test", "turbo test --env-mode strict --force", "turbo test --env-mode=loose"]


@pytest.mark.parametrize(
    "command", sampled([NPM, "pnpm -r test", *TURBO, "nx run-many -t test"], NPM)
)
def test_a_change_in_one_package_that_breaks_another_is_seen(folder, command):
    program = command.split()[0]
    folder.needs("npm", program)
    it = two_packages(folder)
    if program == "pnpm":
        folder.put({"package.json": "{}", "pnpm-workspace.yaml": "packages: [packages/*]"})
    if program == "nx":  # it must be found from the workspace
        folder.shell('ln -s "$(dirname "$(command -v nx)")/../nx" node_modules/nx')
    warm = folder.shell(command)
    assert warm.exit_code == 0, warm.output
    a, b = (f"packages/{name}/{it.id_of('zero')}" for name in "ab")
    broken = f"packages/b/{it.id_of('sum')}"
    assert folder.run(command).outcomes == dict.fromkeys([a, b, broken, ""], "pass")

    folder.put(under("packages/a", it.code("a - b")))
    run = folder.run(command, forgive=[a])
    assert (run.outcomes, run.exit_code) == ({a: "pass", b: "pass", broken: "fail"}, 1)

    # What a narrowed run left undone does not pass for done in the user's next one.
    folder.put({"packages/b/new.txt": ""})
    assert folder.run(command, only=[a]).outcomes == {a: "pass", "": "pass"}
    assert folder.shell(command).exit_code != 0


@pytest.mark.tier("all")
def test_a_cached_junit_report_is_no_run(folder):
    folder.needs("npm", "turbo")
    it = two_packages(folder)
    script = "node --test --test-reporter=junit --test-reporter-destination=junit.xml"
    folder.put({"packages/b/package.json": json.dumps({"name": "b", "scripts": {"test": script}})})
    folder.put({"turbo.json": '{"tasks": {"test": {"outputs": ["junit.xml"]}}}'})
    assert folder.shell("echo junit.xml >>.gitignore; turbo test").exit_code == 0
    folder.put(under("packages/a", it.code("a - b")))
    [failing] = folder.run("turbo test", report="packages/*/junit.xml").failing
    assert failing.endswith("sum")


def test_each_crate_of_a_cargo_workspace_has_its_own_ids(folder):
    folder.needs("cargo")
    it = LANGUAGES["cargo"]
    folder.put({"rust/Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n'})
    for name, expression in (("a", "a + b"), ("b", "a - b")):
        files = {"Cargo.toml": it.manifest["Cargo.toml"]} | it.code(expression) | it.tests(SUM)
        renamed = {path: text.replace("calc", name) for path, text in files.items()}
        folder.put(under(f"rust/crates/{name}", renamed))
    run = folder.run("cargo test --offline --manifest-path rust/Cargo.toml")
    assert run.outcomes == {
        "crates/a/tests/calc.rs::sum": "pass",
        "crates/b/tests/calc.rs::sum": "fail",
    }
    folder.shell("rm -r rust/target")
    assert folder.run("cd rust && cargo test --offline -v").failing == ["crates/b/calc::sum"]


PARENT = """<project><modelVersion>4.0.0</modelVersion><groupId>trial</groupId>
<artifactId>all</artifactId><version>1</version><packaging>pom</packaging>
<modules><module>one</module><module>two</module></modules></project>"""


@pytest.mark.tier("all")
@pytest.mark.parametrize("command", ["mvn -B -o test", "gradle --offline --no-daemon test"])
def test_a_build_goes_on_to_its_next_module_which_must_compile(folder, command):
    folder.needs(command.split()[0])
    folder.env["LC_ALL"] = "C.UTF-8"
    sample = {str(path.relative_to(JAVA)): path.read_text() for path in JAVA.rglob("*.*")}
    for name in ("one", "two"):
        pom = sample["pom.xml"].replace(">prices<", f">{name}<")
        folder.put(under(name, sample | {"pom.xml": pom}))
    folder.put({"pom.xml": PARENT, "settings.gradle": "include 'one', 'two'"})
    code = "src/main/java/Prices.java"
    folder.put({f"one/{code}": sample[code].replace("price * count", "price + count")})
    stopped = folder.run(command)
    if not stopped.has_tests:
        pytest.skip("needs JUnit in the local Maven repository")
    [excused] = stopped.failing
    assert excused.startswith("one/PricesTest.addsUp")

    run = folder.run(command, forgive=[excused])
    assert (run.exit_code, run.failing) == (0, [excused])
    assert excused.replace("one/", "two/") in run.passing

    folder.put({f"two/{code}": "class Prices { int }"})
    run = folder.run(command, forgive=[excused])
    assert (run.exit_code, run.failing, run.unloaded) == (1, [excused, "two"], {"two": "two/"})
