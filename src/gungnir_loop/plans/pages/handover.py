"""The files beside a plan: which there must be, writing them, and reading them back."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from gungnir_loop.errors import GungnirError
from gungnir_loop.plans.model import ignored_files
from gungnir_loop.plans.model.folder import DRAFTS, PLAN_FILE, Folder
from gungnir_loop.plans.model.plan import Retention, Stage
from gungnir_loop.plans.pages import documents
from gungnir_loop.plans.pages.markdown import with_formatters_off
from gungnir_loop.plans.state.plan_state import PlanState, Try, TryResult
from gungnir_loop.stored import to_stored
from gungnir_loop.workspace.scanner import Workspace

RETROSPECTIVE = "retrospective.md"


def write(state: PlanState, folder: Folder) -> None:
    """Write the files beside a plan, remove outdated ones, and read the rest back.

    Call it only under the plan's mutex: it takes any draft for the remains of a kill.
    """
    files = _expected_files(state, folder)
    leftovers = [DRAFTS, ignored_files.CHECKPOINTS] if state.archived else [DRAFTS]
    for name, content in files.items():
        folder.write(name, content)
    for name in folder.names():
        if name not in files and any(fnmatchcase(name, pattern) for pattern in leftovers):
            folder.remove(name)
    if wrong := _differing_files(files, folder):
        raise GungnirError(
            f"{folder.prefix}: {', '.join(wrong)} did not read back as written, so the plan is not "
            "ready to hand over; stop what else writes there and give the command again"
        )


def stale_files(state: PlanState, folder: Folder) -> list[str]:
    """Return the files that are missing, or say something other than the ledger does."""
    return _differing_files(_expected_files(state, folder), folder)


def _differing_files(files: Mapping[str, bytes], folder: Folder) -> list[str]:
    return [name for name, content in files.items() if folder.read(name, len(content)) != content]


def _expected_files(state: PlanState, folder: Folder) -> dict[str, bytes]:
    """Return the content of each file, by name.

    The attestation comes last, since it vouches for the rest.
    """
    kept = {stage.id: _checkpoints(state, stage) for stage in state.plan.stages}
    pages = {
        name: documents.checkpoint(state, entry)
        for tries in kept.values()
        for name, entry in tries.items()
    } | {
        ignored_files.SESSION_STATE: documents.session_state(state),
        ignored_files.NEXT_ACTIONS: documents.next_actions(state),
        ignored_files.RISK_LEDGER: documents.risk_ledger(state),
        ignored_files.RESUME_PROMPT: documents.resume_prompt(state),
    }
    if state.archived:
        retention = [
            f"{stage.id}, {stage.retention}: kept {', '.join(kept[stage.id]) or 'no checkpoint'}"
            for stage in state.plan.stages
        ]
        pages[RETROSPECTIVE] = documents.retrospective(state, retention)
    files = {name: with_formatters_off(text).encode() for name, text in pages.items()}
    return files | {ignored_files.ATTESTATION: _attestation(state, files, _json_indent(folder))}


def _checkpoints(state: PlanState, stage: Stage) -> dict[str, Try]:
    """Return a stage's checkpoints, by file name. Its retention holds once the plan is archived."""

    def named(word: str, tries: Iterable[Try]) -> dict[str, Try]:
        return {f"{word}-{stage.id}-{each.number}.md": each for each in tries}

    tries = [each for each in state.tries_of(stage.id) if each.result is not None]
    if not state.archived:
        return named("checkpoint", tries)
    final = named("checkpoint", tries[-1:])
    match stage.retention:
        case Retention.KEEP_FINAL:
            return final
        case Retention.ARCHIVE_NEGATIVE_RESULT:
            no_result = (TryResult.INTERRUPTED, TryResult.ERROR)
            return named("negative", (t for t in tries[:-1] if t.result not in no_result)) | final
        case Retention.DELETE_ORPHAN:
            return final if any(stage.id in other.needs for other in state.plan.stages) else {}
        case Retention.EXPIRE:
            return {}


def _attestation(state: PlanState, files: Mapping[str, bytes], indent: str) -> bytes:
    """Return the JSON that names the plan in force and the digest of each other file."""
    excluded = [
        "the conversations of earlier sessions",
        "any file beside the plan that is not listed here, and any edit to those that are",
        *([f"the unreviewed edit of {PLAN_FILE}"] if state.edit else []),
    ]
    attestation = {
        "active_plan": {
            "id": state.id,
            "goal": state.plan.goal,
            "digest": state.plan.digest,
            "ledger_events": state.events,
        },
        "findings": to_stored(state.findings),
        "progress": {stage.id: state.status(stage.id) for stage in state.plan.stages},
        "excluded_context": excluded,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    return (json.dumps(attestation, indent=indent) + "\n").encode()


def _json_indent(folder: Folder) -> str:
    """Return the indent of the project's `package.json`, or two spaces.

    JSON has no comment with which to keep a formatter off.
    """
    try:
        manifest = Workspace(folder.workspace).read("package.json")
    except OSError:
        return "  "
    found = re.search(rb'\n([ \t]{1,8})"', manifest)
    return found[1].decode() if found else "  "
