"""A clone to work in. Its git folder lies outside it, where no test or model can write."""

import os
import shutil
import subprocess
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

import anyio
import attrs

from gungnir_loop.checks import CommandResult
from gungnir_loop.errors import UsageError
from gungnir_loop.place import Place
from gungnir_loop.sandbox.executor import Executor

_SUITE_SECONDS = 600
# Neither stale bytecode nor Go's stored results may stand in for a run.
_NO_CACHED_RUNS = 'export PYTHONDONTWRITEBYTECODE=1 GOFLAGS="$GOFLAGS -count=1"; '
_GIT_SETTINGS = (
    *("user.name=benchmark", "user.email=benchmark@example.invalid", "commit.gpgSign=false"),
    *("core.hooksPath=/dev/null", "core.autocrlf=false", "core.fsmonitor=false", "gc.auto=0"),
)


def git(*arguments: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    settings = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
    ran = subprocess.run(
        ["git", "--literal-pathspecs", *settings, *arguments],
        cwd=cwd,
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        check=False,
    )
    if ran.returncode:
        raise UsageError(f"git failed: {ran.stderr.strip()}")
    return ran.stdout.rstrip("\n\0")


@attrs.frozen(slots=False)
class ScratchCopy:
    folder: Path
    command: str

    @property
    def root(self) -> Path:
        return self.folder / "workspace"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def git_folder(self) -> Path:
        return self.folder / "git"

    @cached_property
    def env(self) -> Mapping[str, str]:
        own = {name: value for name, value in os.environ.items() if name != "GUNGNIR_CONTRACT"}
        return own | {"DSH_HOME": str(self.home)}

    def git(self, *arguments: str, stdin: str = "") -> str:
        places = ("--git-dir", self.git_folder, "--work-tree", self.root)
        return git(*places, *arguments, cwd=self.root, stdin=stdin)

    def create(self, repository: str, setup: str | None) -> None:
        """What `setup` leaves in the copy stays through every commit."""
        for leftover in (self.root, self.git_folder):
            shutil.rmtree(leftover, ignore_errors=True)
        apart = ("--no-hardlinks", "--separate-git-dir", self.git_folder)
        git("clone", "--quiet", *apart, "--", repository, self.root)
        self.git("update-ref", "refs/newest", "HEAD")
        if setup and subprocess.call(["bash", "-c", setup], cwd=self.root, stdout=2):
            raise UsageError(f"the setup `{setup}` failed")
        left = self.git("ls-files", "-z", "--others", "--directory").split("\0")
        (self.git_folder / "info").mkdir(exist_ok=True)
        (self.git_folder / "info" / "exclude").write_text("".join(f"/{p}\n" for p in left if p))

    def go_to(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "-ffdx", *(f"--exclude={each}" for each in self.installed))

    @cached_property
    def installed(self) -> list[str]:
        """Patterns for what the setup left."""
        return (self.git_folder / "info" / "exclude").read_text().splitlines()

    def take(self, commit: str, paths: Collection[str]) -> None:
        """Make these paths as they are in that commit, also where it lacks them."""
        if paths:
            from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
            restore = ("restore", "--staged", "--worktree", f"--source={commit}")
            self.git(*restore, *from_stdin, stdin="\0".join(paths))

    def save(self, name: str) -> str:
        """Commit the files as they are, so that a later run can judge them again."""
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", name)
        commit = self.git("rev-parse", "HEAD")
        self.git("update-ref", f"refs/saved/{commit}", commit)
        return commit

    def changed(self, old: str, new: str) -> list[str]:
        listed = self.git("diff", "--name-only", "--no-renames", "-z", old, new)
        return listed.split("\0") if listed else []

    def run_suite(self) -> CommandResult:
        """The bare command, in the sandbox. Nothing is attached to it, and nothing read."""
        executor = Executor.local(Place(self.root, self.home, self.env))
        return anyio.run(executor.run, _NO_CACHED_RUNS + self.command, _SUITE_SECONDS)
