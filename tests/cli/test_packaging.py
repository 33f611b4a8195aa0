"""Installed outside the checkout. Dependencies are borrowed, so that no index is needed."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from support.sessions import whole_logs

from gungnir_loop.testing import bash, say, write

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def repository(folder):
    for name in ("src", "bundles", "patches"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return folder


def wheel(folder):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist"]
    subprocess.run([*build, repository(folder)], check=True, capture_output=True)
    return next((folder / "dist").glob("*.whl"))


def git_url(folder):
    return f"git+{repository(folder).as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_demo_and_run_work_once_installed(host, model, source):
    prefix = host.root / "their venv"
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
    install = ["install", *OFFLINE, "--ignore-installed", "--prefix", prefix]
    subprocess.run([*PIP, *install, source(host.root / "source")], check=True)
    shutil.rmtree(host.root / "source")
    # A bare path: the .pth file that leads to the checkout is not followed.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = str(prefix / "bin" / "python")
    where = host.run([python, "-c", "import gungnir_loop; print(gungnir_loop.__file__)"])
    assert where.stdout.startswith(str(packages))
    gungnir = [python, str(prefix / "bin" / "gungnir")]

    demo = host.run([*gungnir, "demo"])
    proof = "proven: test_price.Euros.test_few_cents failed before and passes now"
    story = ["stock driver", "exit 0", "OK (skipped=1)", "is now skipped", "refusal", proof]
    assert demo.returncode == 0, demo.stderr
    assert sorted(story, key=demo.stdout.index) == story

    model.script(write("a.txt", "hi"), bash("cat a.txt"), say("Done."))
    ran = host.run([*gungnir, "run", "write it", "--check", "grep hi a.txt"])
    assert (ran.returncode, ran.stdout, len(whole_logs(host))) == (0, "Done.\n", 1)
    assert host.run([*gungnir, "report", "-o", host.root / "report.html"]).returncode == 0
