"""A scripted model installs a dependency in its view. Does it land whole, and does undo undo it?"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

from gungnir_loop.testing import RealHost, ScriptedModel, bash, say
from trials.projects import JAVA_SAMPLE

_INSTALLED = "the install went well"
_RUN_SECONDS = 900


class Install(NamedTuple):
    program: str
    set_up: str
    """If the tool keeps dependencies in the workspace, they are enough to lie under a mount."""
    command: str
    use: str
    """It fails without the new dependency."""


def _padded(folder: str) -> str:
    return f"mkdir {folder}/pad && (cd {folder}/pad && seq 5100 | xargs touch)"


_NPM = f"npm init -y && npm install is-even@1.0.0 && {_padded('node_modules/is-even')}"
_UV = "uv init -q --bare --python python && uv sync -q"
_VENV = f"python -m venv .venv && {_padded('.venv')}"
_REQUIRE, _IMPORT = "node -e 'require(\"ms\")'", ".venv/bin/python -c 'import six'"
_COMMIT = "git init -q && git add -A && git -c user.name=a -c user.email=a@localhost commit -qm A"
# These tools get their dependency from a registry of one package, beside the workspace.
_GO_PROXY = (
    "go mod init app && mkdir -p ../example.com/dep@v1.0.0 ../proxy/example.com/dep/@v && cd .. && "
    "echo 'package dep' > example.com/dep@v1.0.0/dep.go && echo 'module example.com/dep' | "
    "tee example.com/dep@v1.0.0/go.mod > proxy/example.com/dep/@v/v1.0.0.mod && "
    'echo \'{"Version": "v1.0.0"}\' > proxy/example.com/dep/@v/v1.0.0.info && '
    "python -c \"import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], 'w'); "
    '[*map(z.write, sys.argv[2:])]; z.close()" proxy/example.com/dep/@v/v1.0.0.zip example.com/*/*'
)
_GO = 'GOPROXY="file://$PWD/../proxy" GOSUMDB=off go'
_CRATE = (
    "cargo init -q --lib --name app && cargo build -q && "
    f"cargo new -q --lib ../dep && cd ../dep && {_COMMIT}"
)
_JAR = (
    f"cp -r '{JAVA_SAMPLE}'/. . && printf 'target\\nbuild\\n.gradle\\n' > .gitignore && "
    "mkdir -p ../repo/trial/dep/1 && cd ../repo/trial/dep/1 && "
    "echo 'public class Dep {}' > Dep.java && javac Dep.java && jar cf dep-1.jar Dep.class && "
    "echo '<project><modelVersion>4.0.0</modelVersion><groupId>trial</groupId>"
    "<artifactId>dep</artifactId><version>1</version></project>' > dep-1.pom"
)
_USES_THE_JAR = "echo 'class Uses extends Dep {}' > src/main/java/Uses.java"
_IN_THE_POM = (
    'sed -i "0,/<dependencies>/s##<repositories><repository><id>near</id>'
    "<url>file://$PWD/../repo</url></repository></repositories>&<dependency><groupId>trial"
    '</groupId><artifactId>dep</artifactId><version>1</version></dependency>#" pom.xml'
)
_IN_GRADLE = (
    "echo \"repositories { maven { url = uri('../repo') } }; "
    "dependencies { implementation 'trial:dep:1' }\" >> build.gradle"
)
_POETRY = "poetry init -qn --name app && printf '[tool.poetry]\\npackage-mode = false\\n' >> *.toml"
_TOX = "printf '[testenv]\\nskip_install = true\\ncommands = python -c \"import six\"\\n' > tox.ini"
INSTALLS = {
    "npm install": Install("npm", _NPM, "npm install ms@2.1.3", _REQUIRE),
    "npm ci": Install("npm", _NPM, "npm install --package-lock-only ms@2.1.3 && npm ci", _REQUIRE),
    "pip": Install("python", _VENV, ".venv/bin/pip install six", _IMPORT),
    "uv add": Install("uv", f"{_UV} && {_padded('.venv')}", "uv add six", _IMPORT),
    "uv venv": Install("uv", _VENV, "uv venv --clear && uv pip install six", _IMPORT),
    "poetry": Install(
        "poetry", f"{_VENV} && {_POETRY}", "poetry add six", "poetry run python -c 'import six'"
    ),
    "tox": Install("tox", _TOX, "echo 'deps = six' >> tox.ini && tox -e py", "tox -e py"),
    "go get": Install(
        "go", _GO_PROXY, f"{_GO} get example.com/dep@v1.0.0", f"{_GO} build example.com/dep"
    ),
    "cargo add": Install(
        "cargo",
        _CRATE,
        'cargo add --git "file://$PWD/../dep" && cargo build',
        "cargo build -p dep",
    ),
    "maven": Install(
        "mvn",
        _JAR,
        f"{_IN_THE_POM} && {_USES_THE_JAR} && mvn -B compile",
        "grep -q Dep src/main/java/*.java && mvn -B compile",
    ),
    "gradle": Install(
        "gradle",
        _JAR,
        f"{_IN_GRADLE} && {_USES_THE_JAR} && gradle --no-daemon classes",
        "grep -q Dep src/main/java/*.java && gradle --no-daemon classes",
    ),
}


def try_installs() -> bool:
    is_sound = True
    for name, install in INSTALLS.items():
        if shutil.which(install.program) is None:
            click.echo(f"skip  {name:<24} needs {install.program}")
            continue
        # Not in /tmp, which the sandbox replaces.
        with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-") as folder:
            fault = _try(install, Path(folder))
        click.echo(f"{'FAIL' if fault else 'pass'}  {name:<24} {fault or ''}")
        is_sound = is_sound and not fault
    return is_sound


def _try(install: Install, folder: Path) -> str | None:
    def succeeds(command: str) -> bool:
        ran = subprocess.run(["bash", "-c", command], cwd=host.workspace, capture_output=True)
        return ran.returncode == 0

    with ScriptedModel() as model:
        host = RealHost(folder, model)
        del host.env["DSH_PERMISSION_MODE"]
        if not succeeds(install.set_up) or succeeds(install.use):
            return "the project could not be set up"
        command = bash(f"{install.command} && echo {_INSTALLED}", timeoutMs=600_000)
        model.script(command, say("Done."))
        gungnir = [sys.executable, "-P", "-m", "gungnir_loop"]
        ran = host.run([*gungnir, "run", "--json", "Add it", "--check", install.use], _RUN_SECONDS)
        news = model.requests[1].news if model.requests[1:] else ran.stderr
    if _INSTALLED not in news:
        return f"the model's command failed: {news[-600:]}"
    if ran.returncode != 0:
        return str(json.loads(ran.stdout)["reason"])
    if not succeeds(install.use):
        return "the dependency has not landed"
    if host.run([*gungnir, "undo"]).returncode != 0 or succeeds(install.use):
        return "undo has left the dependency"
    return None
