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
    subprocess.run([*build, folder], check=True, capture_output=True)
    return next((folder / "dist").glob("*.whl"))


def install(source, prefix):
    """Gives the folder of its packages."""
    venv.create(prefix, symlinks=True)
    command = ["install", *OFFLINE, "--no-compile", "--ignore-installed", "--prefix", prefix]
    subprocess.run([*PIP, *command, source], check=True)
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))


def installed_files(packages):
    found = [*packages.glob("gungnir_loop/**/*"), *packages.glob("*.dist-info/entry_points.txt")]
    return {path.relative_to(packages): path.read_bytes() for path in found if path.is_file()}


@pytest.mark.whole_host
def test_a_wheel_and_a_git_url_install_the_same_files_with_which_demo_and_run_work(host, model):
    prefix, source = host.root / "their venv", repository(host.root / "source")
    from_git = install(f"git+{source.as_uri()}", host.root / "other venv")
    packages = install(wheel(source), prefix)
    assert installed_files(packages) == installed_files(from_git) != {}
    shutil.rmtree(source)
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
