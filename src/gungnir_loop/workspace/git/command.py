"""The one place that starts `git`.

It runs outside the sandbox, on repositories whose settings a model may have written. So only
plumbing commands are used, and each way in which those start another program is turned off: hooks,
the file system monitor, filters, commands in submodules, and the fetch of a partial clone's missing
objects. Check a command that is new here for other ways, such as signing or a diff driver.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.files import find_program
from gungnir_loop.text import one_line

_TIMEOUT_SECONDS = 600
_OVERRIDES = (
    *(f"core.hooksPath={os.devnull}", "core.fsmonitor=", "submodule.recurse=false"),
    "core.safecrlf=false",  # Its complaint about line ends is for a person who is adding files.
    # A scratch index must be whole, and leave no other half in the user's git folder.
    *("core.splitIndex=false", "core.sparseCheckout=false"),
)
# The settings that keep one named filter or hook from running.
_DISABLERS = {
    "filter": ("clean=", "smudge=", "process=", "required=false"),
    "hook": ("enabled=false",),
}
_VARIABLES = {
    "GIT_ALLOW_PROTOCOL": "",  # It stops a fetch where git is too old for the next variable.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",  # Or `git replace` could rewrite the old state.
    "GIT_REF_PARANOIA": "1",  # Seen from outside, a view lacks the objects of most references.
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
# The others choose a repository or an index, as when a hook of git's has started Gungnir.
_INHERITED = re.compile("(?!GIT_)|GIT_(?:CONFIG|AUTHOR|COMMITTER|ATTR)_")


class GitError(UsageError):
    """Git failed, or what was asked of it cannot be done safely."""


class GitMissing(UsageError):
    """The workspace is in a repository, and no `git` program is installed."""


def run_git(
    arguments: Sequence[str],
    workspace: Path,
    variables: Mapping[str, str],
    setting_names: Iterable[str],
    stdin: bytes,
) -> bytes:
    """Run a command in the `GIT_WORK_TREE` of `variables`, and return its output.

    The filters and hooks among `setting_names` are turned off. A `git` in `workspace` is not used.
    """
    if (program := find_program("git", os.environ, [workspace])) is None:
        raise GitMissing(f"{workspace} has a git repository, but git is not on PATH; install git")
    overrides = [*_OVERRIDES, *_disabling(setting_names)]
    inherited = {name: value for name, value in os.environ.items() if _INHERITED.match(name)}
    try:
        done = subprocess.run(
            [program, *(word for each in overrides for word in ("-c", each)), *arguments],
            input=stdin,
            capture_output=True,
            cwd=variables["GIT_WORK_TREE"],
            env={**inherited, **_VARIABLES, **variables},
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # Ctrl-C must not pass for a damaged repository.
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitError(f"git could not be run: {one_line(str(error), 300)}") from error
    if done.returncode:
        raise GitError(f"git says: {one_line(done.stderr.decode(errors='replace'), 300)}")
    return done.stdout


def _disabling(setting_names: Iterable[str]) -> list[str]:
    """Return the overrides that turn off each filter and hook which these settings define."""
    overrides: list[str] = []
    for prefix in dict.fromkeys(name.rpartition(".")[0] for name in setting_names):
        section, has_name, name = prefix.partition(".")
        if section in _DISABLERS and has_name:
            if "=" in name:  # `git -c` would take the rest of it for the value.
                raise GitError(f"git's {section} {name!r} cannot be turned off; rename it")
            overrides += (f"{prefix}.{setting}" for setting in _DISABLERS[section])
    return overrides
