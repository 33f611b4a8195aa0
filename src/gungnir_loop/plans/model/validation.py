"""The faults of a plan that no single key shows: order, permissions, and what is missing."""

import difflib
import graphlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from gungnir_loop.contract.patterns import Bounds, matcher
from gungnir_loop.plans.model import ignored_files
from gungnir_loop.plans.model.plan import Plan, Stage
from gungnir_loop.workspace.ignore import is_ignored

_INERT_BUILTINS = {"test", "[", "echo", "printf", "true", "false", ":"}
# What follows one of these may be looked up elsewhere, or never run.
_OTHER_BUILTINS = frozenset(
    """. alias builtin case cd command declare eval exec exit export for function hash if let local
    popd pushd read readonly select set shopt source time trap type ulimit umask unset until wait
    while""".split()  # noqa: SIM905
)


def order_faults(plan: Plan) -> list[str]:
    """Return the faults in the stages' ids, needs and handoffs."""
    ids = [stage.id for stage in plan.stages]
    cycles = list(_cycles(plan))
    faults = [
        f"stage {cycle[0]}: needs: a cycle, {' -> '.join(cycle)}; take out one of these needs"
        for cycle in cycles
    ]
    for place, stage in enumerate(plan.stages):
        where = f"stage {stage.id}: "
        if stage.id.casefold() in map(str.casefold, ids[:place]):
            faults.append(f"{where}id: an earlier stage has it; give each stage its own")
        for need in stage.needs:
            if need not in ids:
                faults.append(f"{where}needs: {_unknown(need, ids)}")
            elif need not in ids[:place] and not any({need, stage.id} <= {*c} for c in cycles):
                faults.append(f"{where}needs: {need!r} comes later; move it above this stage")
        if stage.handoff is None:
            continue
        if stage.handoff not in ids:
            faults.append(f"{where}handoff: {_unknown(stage.handoff, ids)}")
        elif stage.id not in all_needs(plan, plan.stage(stage.handoff)):
            faults.append(
                f"{where}handoff: {stage.handoff!r} does not wait for this stage; "
                f"put it below, with {stage.id!r} in its needs"
            )
    return faults


def all_needs(plan: Plan, stage: Stage) -> set[str]:
    """Return the ids of all stages that this one needs, directly or through others."""
    needs = {each.id: each.needs for each in plan.stages}
    found: set[str] = set()
    pending = set(stage.needs)
    while pending:
        found |= pending
        pending = {need for name in pending for need in needs.get(name, ())} - found
    return found


def _cycles(plan: Plan) -> Iterator[list[str]]:
    """Yield each cycle in the stages' dependencies, as a list of stage ids."""
    # Of two stages with one id the first counts, or the second would seem to need itself.
    needs = {stage.id: set(stage.needs) for stage in reversed(plan.stages)}
    while True:
        try:
            graphlib.TopologicalSorter(dict(reversed(needs.items()))).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            needs[cycle[0]].remove(cycle[1])
            yield cycle


def _unknown(name: str, ids: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, ids, n=1)
    cure = f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(ids)}"
    return f"there is no stage {name!r}; {cure}"


def permission_faults(plan: Plan) -> list[str]:
    """Return a fault for each stage that may not implement, yet whose scope covers the code.

    The implementation is whatever an implementation stage's scope names.
    """
    implementation = {"any-file": "the whole workspace"} | {
        _sample_path(pattern): f"{pattern!r}, where stage {stage.id} implements"
        for stage in plan.stages
        if stage.may_implement
        for pattern in stage.contract.scope or ()
        if not pattern.startswith("!") and pattern != "**"
    }
    faults = []
    for stage in plan.stages:
        in_scope = matcher(stage.contract.scope or ())
        covered = [what for path, what in implementation.items() if in_scope(path)]
        if covered and not stage.may_implement:
            faults.append(
                f"stage {stage.id}: scope: a {stage.kind} stage may not implement, yet this covers "
                f'{covered[0]}; narrow it, or write kind = "implementation"'
            )
    return faults


def _sample_path(pattern: str) -> str:
    """Return one path that matches this pattern."""
    return re.sub(r"\*+|\?|/$", lambda found: "/x" if found[0] == "/" else "x", pattern).lstrip("/")


def missing_commands(plan: Plan, workspace: Path) -> list[str]:
    """Return a fault for each command of a check that cannot be found, and run none.

    A script that a stage may yet write is not missing.
    """
    faults = []
    for stage in plan.stages:
        so_far = all_needs(plan, stage) | {stage.id}
        writers = [Bounds(each.contract) for each in plan.stages if each.id in so_far]
        for check in stage.contract.checks:
            for program in _programs(check.settings["run"]) if check.kind == "run" else ():
                if "/" not in program:
                    found = shutil.which(program) is not None
                else:
                    path = os.path.normpath(program)
                    inside = not path.startswith(("/", "../"))
                    to_come = inside and not all(bounds.forbids(path) for bounds in writers)
                    found = to_come or os.path.lexists(workspace / path)
                if not found:
                    faults.append(
                        f"stage {stage.id}: check {check.name!r}: the command {program!r} was not "
                        "found; install it, or mend its name"
                    )
    return faults


def missing_files(plan: Plan, workspace: Path) -> list[str]:
    """Return a fault for each missing file that a check needs and no stage so far may write."""
    faults = []
    writers: list[Bounds] = []
    for stage in plan.stages:
        may_get_ignored = any(not bounds.forbids(".gitignore") for bounds in writers)
        writers.append(Bounds(stage.contract))
        for check in stage.contract.checks:
            if check.kind != "file" or check.settings.get("absent") or may_get_ignored:
                continue
            path = os.path.normpath(check.settings["file"])
            if os.path.lexists(workspace / path) or not all(b.forbids(path) for b in writers):
                continue
            if not is_ignored(ignored_files.current_rules(workspace), path):
                faults.append(
                    f"stage {stage.id}: check {check.name!r}: {path} is missing, and no stage up "
                    "to this one may write it; change the scope or protect, or add the file"
                )
    return faults


def _programs(command: str) -> Iterator[str]:
    """Yield the first word of each part of a command, as far as the shell holds no surprise."""
    words = shlex.shlex(command.partition("\n")[0], posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        chain = list(words)
    except ValueError:
        return  # A quote ends on a later line, or the shell will report it.
    if any(word == "||" or word.startswith("(") for word in chain):
        return
    for before, word in zip([";", *chain], chain, strict=False):
        if before in ("&&", "|", ";") and word not in _INERT_BUILTINS:
            if word in _OTHER_BUILTINS or not re.fullmatch(r"[\w./+ -]+", word):
                return
            yield word
