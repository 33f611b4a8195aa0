"""A scripted model adds a dependency in its view.

Do a follow-up and a plan's second stage have it, and does the proof hold in the user's folder after
the install command that is printed?
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

from gungnir_loop.testing import RealHost, ScriptedModel, bash, say
from trials.projects import JAVA_SAMPLE

_INSTALLED = "the install went well"
_RUN_SECONDS = 900
_USERS_STORES = ("GOMODCACHE", "CARGO_HOME", "PNPM_HOME", "YARN_GLOBAL_FOLDER")


class _Failed(Exception):
    """A command of Gungnir's did not exit 0."""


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
_PACKAGE, _LIST = "echo {} > package.json", "echo six >> requirements.txt"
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
    "<url>$TRIAL_FOLDER_URL/repo</url></repository></repositories>&<dependency><groupId>trial"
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
    "pnpm": Install(
        "pnpm",
        f"{_PACKAGE} && pnpm add is-even@1.0.0 && {_padded('node_modules/is-even')}",
        "pnpm add ms@2.1.3",
        _REQUIRE,
    ),
    "yarn": Install(
        "yarn",
        f"{_PACKAGE} && printf '.pnp.*\\n.yarn\\n' > .gitignore && yarn add is-even@1.0.0",
        "yarn add ms@2.1.3",
        f"yarn {_REQUIRE}",
    ),
    "bun": Install("bun", f"{_PACKAGE} && bun add is-even@1.0.0", "bun add ms@2.1.3", _REQUIRE),
    "pip": Install("python", _VENV, f"{_LIST} && .venv/bin/pip install six", _IMPORT),
    "uv add": Install("uv", f"{_UV} && {_padded('.venv')}", "uv add six", _IMPORT),
    "uv venv": Install("uv", _VENV, f"{_LIST} && uv venv --clear && uv pip install six", _IMPORT),
    "poetry": Install(
        "poetry", f"{_VENV} && {_POETRY}", "poetry add six", "poetry run python -c 'import six'"
    ),
    "tox": Install("tox", _TOX, "echo 'deps = six' >> tox.ini && tox -e py", "tox -e py"),
    "go get": Install("go", _GO_PROXY, "go get example.com/dep@v1.0.0", "go build example.com/dep"),
    "cargo add": Install(
        "cargo",
        _CRATE,
        'cargo add --git "$TRIAL_FOLDER_URL/dep" && cargo build',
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
        for way, trial in ("follow-up", _try_follow_up), ("plan", _try_plan):
            fault = _try(install, trial)
            click.echo(f"{'FAIL' if fault else 'pass'}  {f'{name}, {way}':<24} {fault or ''}")
            is_sound = is_sound and not fault
    return is_sound


def _try(install: Install, trial: Callable[[Install, RealHost], str]) -> str | None:
    """Return what went wrong. The trial gives Gungnir's output, or raises `_Failed`."""
    # Not in /tmp, which the sandbox replaces.
    scratch = tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gungnir-trial-")
    with scratch as folder, ScriptedModel() as model:
        host = RealHost(Path(folder), model)
        del host.env["DSH_PERMISSION_MODE"]
        host.env |= {
            "TRIAL_FOLDER_URL": f"file://{folder}",
            "GOPROXY": f"file://{folder}/proxy",
            "GOSUMDB": "off",
            "GOFLAGS": "-modcacherw",
        }
        host.env |= {name: f"{folder}/{name}" for name in _USERS_STORES}

        def succeeds(command: str) -> bool:
            return host.run(["bash", "-c", command], _RUN_SECONDS).returncode == 0

        if not succeeds(install.set_up) or succeeds(install.use):
            return "the project could not be set up"
        before = _packages_in(host.workspace)
        for command in install.command, f"{install.use} && touch used":
            model.script(bash(f"{command} && echo {_INSTALLED}", timeoutMs=600_000), say("Done."))
        try:
            output = trial(install, host)
        except _Failed as failure:
            return f"{failure}\n{model.requests[-1].news[-600:] if model.requests else ''}"
        if len(model.requests) != 4 or any(_INSTALLED not in r.news for r in model.requests[1::2]):
            return f"a command of the model's failed: {model.requests[1].news[-600:]}"
        if _packages_in(host.workspace) != before:
            return "the user's packages have changed"
        printed = re.search(r"install first: +(.*)", output)
        if not succeeds(f"{printed[1] if printed else ':'} && {install.use}"):
            return f"the proof does not hold after {printed[1] if printed else 'no install'}"
    return None


def _try_follow_up(install: Install, host: RealHost) -> str:
    _gungnir(host, "run", "Add it", "--check", install.use)
    return _gungnir(host, "run", "--continue", "Use it")


def _try_plan(install: Install, host: RealHost) -> str:
    plan = host.workspace / "docs/changes/add/plan.toml"
    plan.parent.mkdir(parents=True)
    stages = (
        f'[[stage]]\nid = "{name}"\n[[stage.check]]\nrun = {json.dumps(check)}\n'
        for name, check in (("add", install.use), ("use", f"{install.use} && test -f used"))
    )
    plan.write_text(f'version = 2\ngoal = "Add it and use it"\n{"".join(stages)}')
    return _gungnir(host, "plan", "run", "add")


def _gungnir(host: RealHost, *arguments: str) -> str:
    ran = host.run([sys.executable, "-P", "-m", "gungnir_loop", *arguments], _RUN_SECONDS)
    if ran.returncode != 0:
        raise _Failed((ran.stderr + ran.stdout)[-1200:])
    return ran.stdout + ran.stderr


def _packages_in(workspace: Path) -> dict[Path, int]:
    paths = (path for name in (".venv", "node_modules") for path in (workspace / name).rglob("*"))
    return {path: path.lstat().st_ctime_ns for path in paths}
