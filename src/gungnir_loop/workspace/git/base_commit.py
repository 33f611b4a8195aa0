"""Finding the commit at which work began: from what a CI job is told, or else from the history."""

import json
from collections.abc import Mapping
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.repository import Repository

_TRUNKS = ("origin/main", "origin/master", "main", "master", "origin/HEAD")


def pull_request_base(root: Path, env: Mapping[str, str]) -> str | None:
    """Return the commit to compare with, or None outside a pull request's job or its checkout."""
    if _is_within(root, env.get("GITHUB_WORKSPACE")):
        if env.get("GITHUB_EVENT_NAME") == "merge_group":
            return _merge_queue_base(env)
        if env.get("GITHUB_BASE_REF"):
            return _github_base(root, env)
    if _is_within(root, env.get("CI_PROJECT_DIR")):
        # The first is set only where GitLab has merged the branch into its target for the job.
        merged_into = env.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
        return merged_into or env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA") or None
    return None


def fork_point(root: Path) -> str | None:
    """Return a revision for `--since`: where HEAD last left a trunk, or else its parent."""
    if (repository := Repository.around(root)) is None:
        return None
    head, names = repository.head(), dict[str, str]()
    for trunk in _TRUNKS:
        base = repository.ask("merge-base", "HEAD", trunk)
        if base and base != head:
            names.setdefault(base, trunk if base == repository.commit_id(trunk) else base[:12])
    latest = repository.ask("merge-base", "--independent", *names) if names else None
    if latest in names:
        return names[latest]
    return "HEAD~1" if repository.commit_id("HEAD~1") else None


def _is_within(root: Path, checkout: str | None) -> bool:
    return bool(checkout and root.is_relative_to(Path(checkout).resolve()))


def _merge_queue_base(env: Mapping[str, str]) -> str:
    """Read the base of a job in GitHub's merge queue, which only the event's file names."""
    try:
        event = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
        return str(event["merge_group"]["base_sha"])
    except (KeyError, OSError, TypeError, ValueError) as error:
        raise UsageError(
            "this is a merge queue's job, but the file in GITHUB_EVENT_PATH names no base; "
            "give --since ${{ github.event.merge_group.base_sha }}"
        ) from error


def _github_base(root: Path, env: Mapping[str, str]) -> str | None:
    """Return the commit that a GitHub pull request builds on, or None outside a repository.

    Raises `UsageError` if the clone does not reach it, or what is checked out is part of the
    target.
    """
    if (repository := Repository.around(root)) is None:
        return None
    target = f"origin/{env['GITHUB_BASE_REF']}"
    head, *parents = repository.run("rev-parse", "HEAD", "HEAD^@").decode().split()
    is_trial_merge = env.get("GITHUB_REF", "").endswith("/merge") and len(parents) == 2
    if is_trial_merge and head == env.get("GITHUB_SHA"):
        return parents[0]
    base = repository.ask("merge-base", head, f"refs/remotes/{target}")
    if base == head:
        raise UsageError(
            f"the commit that is checked out is part of {target}, so it is not the pull "
            "request's work; check that out, or give --since"
        )
    if base:
        return base
    raise UsageError(
        f"this clone does not reach the commit where the pull request left {target}; "
        "give actions/checkout `fetch-depth: 0`, or give --since"
    )
