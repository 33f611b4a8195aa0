"""The files that are no stage's work: those that are ignored, and those that we write."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from gungnir_loop.gate.contract.patterns import matcher
from gungnir_loop.gate.workspace.digests import Workspace
from gungnir_loop.plans.model.folder import DRAFTS, PLAN_FILE, Folder
from gungnir_loop.plans.model.plan import Plan

Rules: TypeAlias = Mapping[str, str]
"""The text of the ignore files, by folder."""

CHECKPOINTS = "checkpoint-*.md"
SESSION_STATE = "session-state.md"
NEXT_ACTIONS = "next-actions.md"
RISK_LEDGER = "risk-ledger.md"
RESUME_PROMPT = "resume-prompt.md"
ATTESTATION = "attestation.json"
REJECTED_PLAN = "plan.rejected.toml"
_NOT_WORK = (
    *(PLAN_FILE, REJECTED_PLAN, DRAFTS, CHECKPOINTS),
    *(SESSION_STATE, NEXT_ACTIONS, RISK_LEDGER, RESUME_PROMPT, ATTESTATION),
)


def exactly(path: str) -> str:
    """The pattern for this one path."""
    return "/" + re.sub(r"[\[\]*?]", r"\\\g<0>", str(PurePosixPath(path)))


def present_rules(root: Path) -> Rules:
    workspace = Workspace(root)
    workspace.survey()
    return workspace.ignore_rules


def with_ours(rules: Rules, folder: Folder, paths: set[str]) -> Rules:
    """Ignore the plan's pages too, and `paths`. No decision is ever read from them."""
    ours = [(folder.prefix, f"/{name}") for name in _NOT_WORK]
    for path in sorted(paths):
        prefix, slash, name = path.rpartition("/")
        ours.append((prefix + slash, exactly(name)))
    extended = dict(rules)
    for prefix, pattern in ours:
        if pattern not in extended.get(prefix, "").splitlines():
            extended[prefix] = f"{extended.get(prefix, '')}\n{pattern}"
    return extended


def reports(plan: Plan) -> set[str]:
    checks = [check for stage in plan.stages for check in stage.contract.checks]
    return {str(PurePosixPath(c.settings["junit"])) for c in checks if "junit" in c.settings}


def logs(root: Path, named: Iterable[Path] = ()) -> set[str]:
    """The files of the workspace that take our own output."""
    streams = []
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if stat.S_ISREG((info := os.fstat(descriptor)).st_mode):
                streams.append(info)
    inside = (path for path in map(Path.resolve, named) if path.is_relative_to(root))
    found = {"nohup.out", *(str(path.relative_to(root)) for path in inside)}
    for folder in Workspace(root).survey() if streams else ():
        for path in (folder.prefix + name for name in folder.names if name.isprintable()):
            with contextlib.suppress(OSError):
                info = (root / path).lstat()
                # A second name may be a model's link, made to have a forbidden path ignored.
                if info.st_nlink == 1 and any(os.path.samestat(info, each) for each in streams):
                    found.add(path)
    return found


def added_patterns(rules: Rules, before: Rules) -> Iterator[str]:
    """The lines that `before` lacks, as patterns from the workspace's root."""
    for prefix, text in sorted(rules.items()):
        known = set(before.get(prefix, "").splitlines())
        for line in text.splitlines():
            body = line.removeprefix("!").rstrip()
            if line in known or not body or line.startswith("#"):
                continue
            if prefix:
                depth = "" if "/" in body.rstrip("/") else "**/"
                body = f"{exactly(prefix)}/{depth}{body.lstrip('/')}"
            with contextlib.suppress(ValueError):  # git, too, passes over a malformed line
                matcher([body])
                yield "!" * line.startswith("!") + body


def may_be_ignored(path: str, root: Path) -> bool:
    patterns = added_patterns(present_rules(root), {})
    return matcher(each for each in patterns if not each.startswith("!"))(path)
