"""The commit that a pull request's work began at, from what its CI job is told."""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from gungnir_loop.errors import UsageError
from gungnir_loop.workspace.git.repository import Repository


def merge_base(root: Path, env: Mapping[str, str]) -> str | None:
    """Return the commit to compare with, or None outside a pull request's job or its checkout."""
    if _is_within(root, env.get("GITHUB_WORKSPACE")):
        if env.get("GITHUB_EVENT_NAME") == "merge_group":
            return _merge_queue_base(env)
        if env.get("GITHUB_BASE_REF"):
            return _on_github(root, env)
    if _is_within(root, env.get("CI_PROJECT_DIR")):
        # The first is set only where GitLab has merged the branch into its target for the job.
        merged_into = env.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
        return merged_into or env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA") or None
    return None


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


def _on_github(root: Path, env: Mapping[str, str]) -> str | None:
    from dulwich.graph import find_merge_base  # slow to import
    from dulwich.objectspec import parse_commit

    from gungnir_loop.workspace.git.checkout import open_objects
    from gungnir_loop.workspace.git.commit import explaining_damage

    if (repository := Repository.around(root)) is None:
        return None
    target = f"origin/{env['GITHUB_BASE_REF']}"
    with (
        explaining_damage(root),
        open_objects(repository) as repo,
        contextlib.suppress(KeyError),  # a shallow clone
    ):
        head = parse_commit(repo, "HEAD")
        is_trial_merge = env.get("GITHUB_REF", "").endswith("/merge") and len(head.parents) == 2
        if is_trial_merge and head.id.decode() == env.get("GITHUB_SHA"):
            return parse_commit(repo, head.parents[0]).id.decode()
        tip = parse_commit(repo, os.fsencode(f"refs/remotes/{target}"))
        for base in find_merge_base(repo, [head.id, tip.id]):
            if base != head.id:
                return base.decode()
            raise UsageError(
                f"the commit that is checked out is part of {target}, so it is not the pull "
                "request's work; check that out, or give --since"
            )
    raise UsageError(
        f"this clone does not reach the commit where the pull request left {target}; "
        "give actions/checkout `fetch-depth: 0`, or give --since"
    )
