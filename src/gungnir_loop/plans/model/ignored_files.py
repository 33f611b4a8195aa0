"""The files that are no stage's work: those that are ignored, and those that we write."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from gungnir_loop.plans.model.folder import DRAFTS, PLAN_FILE, Folder
from gungnir_loop.plans.model.plan import Plan
from gungnir_loop.workspace.ignore import IgnoreRules, escape_pattern, lines_of
from gungnir_loop.workspace.scanner import Workspace
from gungnir_loop.workspace.tree import split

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


def exact_pattern(path: str) -> str:
    """Return the pattern that matches this one path."""
    return "/" + re.sub(r"[\[\]*?]", r"\\\g<0>", str(PurePosixPath(path)))


def current_rules(root: Path) -> IgnoreRules:
    """Return the workspace's ignore rules as they are now."""
    workspace = Workspace(root)
    workspace.list_folders()
    return workspace.ignore_rules


def with_own_files(
    rules: IgnoreRules, folder: Folder, plan: Plan | None, logs: Iterable[str] = ()
) -> IgnoreRules:
    """Ignore the plan's pages, its checks' reports and `logs` too, even if git tracks them."""
    ours = {folder.prefix: [f"/{name}" for name in _NOT_WORK]}
    for path in sorted(logs):
        prefix, name = split(path)
        ours.setdefault(prefix, []).append(f"/{escape_pattern(name)}")
    for report in sorted(report_paths(plan)) if plan else ():
        prefix, name = split(report)
        prefix, name = ("", report) if "*" in prefix else (prefix, name)
        ours.setdefault(prefix, []).append("/" + "*".join(map(escape_pattern, name.split("*"))))
    extended = dict(rules)
    for prefix, lines in ours.items():  # The last line that matches wins.
        others = [line for line in lines_of(rules.get(prefix, "")) if line not in lines]
        extended[prefix] = "\n".join(others + lines)
    return extended


def report_paths(plan: Plan) -> set[str]:
    """Return the paths of the reports that the plan's checks write."""
    checks = [check for stage in plan.stages for check in stage.contract.checks]
    named = [check.settings.get(key) for check in checks for key in ("junit", "report")]
    return {str(PurePosixPath(each)) for each in named if isinstance(each, str)}


def find_logs(root: Path, named: Iterable[Path] = ()) -> set[str]:
    """Return the files of the workspace that take our own output."""
    streams = []
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if stat.S_ISREG((info := os.fstat(descriptor)).st_mode):
                streams.append(info)
    inside = (path for path in map(Path.resolve, named) if path.is_relative_to(root))
    found = {"nohup.out", *(str(path.relative_to(root)) for path in inside)}
    for folder in Workspace(root).list_folders() if streams else ():
        for path in (folder.prefix + name for name in folder.names if name.isprintable()):
            with contextlib.suppress(OSError):
                info = (root / path).lstat()
                # A second name may be a model's link, made to have a forbidden path ignored.
                if info.st_nlink == 1 and any(os.path.samestat(info, each) for each in streams):
                    found.add(path)
    return found
