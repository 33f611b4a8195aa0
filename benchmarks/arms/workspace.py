"""Lays out a task with no trace of its answer, and grades what the agent left."""

import shutil
import subprocess
from pathlib import Path

from benchmarks.history.commits import Commit, is_test_file
from benchmarks.history.records import Bench
from benchmarks.history.scratch_copy import ScratchCopy, git

_RUNNER_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml"),
    *("package.json", "jest.config.*", "vitest.config.*", "vite.config.*", ".mocharc.*"),
    "Makefile",
)


def lay_out(commit: Commit, copy: ScratchCopy) -> None:
    """The parent's files, in a repository whose only commit holds them."""
    copy.go_to(commit.parent)
    _remove(copy.root / ".git")
    git("init", "--quiet", cwd=copy.root)
    (copy.root / ".git" / "info").mkdir(exist_ok=True)
    (copy.root / ".git" / "info" / "exclude").write_text("\n".join(copy.installed) + "\n")
    git("add", "--all", cwd=copy.root)
    git("commit", "--quiet", "--message", "The project as it stands", cwd=copy.root)


def grade(commit: Commit, bench: Bench) -> tuple[bool, str]:
    """Whether the commit's tests and runner settings pass on the work; and the work's commit."""
    copy = bench.copy
    _remove_repositories(copy)
    work = copy.save("The agent's work")
    copy.go_to(work)
    is_graders = is_test_file([*bench.project.test_files, *_RUNNER_SETTINGS])
    copy.take(commit.id, [*filter(is_graders, copy.changed(work, commit.id))])
    return copy.run_suite().exit_code == 0, work


def reset(copy: ScratchCopy) -> None:
    """Undo what an agent did to the things that the setup installed. The first call saves them."""
    saved, draft = copy.folder / "installed", copy.folder / "installed.draft"
    paths = [pattern.strip("/") for pattern in copy.installed]
    if not saved.exists():
        _remove(draft)
        _copy_all(paths, copy.root, draft)
        draft.rename(saved)
        return
    _remove(copy.root)  # whole, so that no link of the agent's is followed
    _copy_all(paths, saved, copy.root)


def _remove_repositories(copy: ScratchCopy) -> None:
    """Their settings are the model's, and could name commands for git to run."""
    for found in list(copy.root.rglob(".git")):
        _remove(found)


def _copy_all(paths: list[str], source: Path, target: Path) -> None:
    target.mkdir()
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-a", source / path, target / path], check=True)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
