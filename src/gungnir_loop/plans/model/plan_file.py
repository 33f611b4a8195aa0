"""Parsing a user's `plan.toml` into a `Plan`, with all its faults at once."""

import itertools
import json
import shlex
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.file import read_contract, with_distinct_names
from gungnir_loop.contract.model import Check, Contract
from gungnir_loop.contract.patterns import parse_path, parse_pattern
from gungnir_loop.contract.tables import MAX_FILE_BYTES, Table, decode_small_text, parse_toml
from gungnir_loop.errors import UsageError
from gungnir_loop.plans.model import validation
from gungnir_loop.plans.model.folder import PLAN_FILE, Folder, parse_name
from gungnir_loop.plans.model.ignored_files import exact_pattern
from gungnir_loop.plans.model.plan import Kind, Plan, Retention, Stage
from gungnir_loop.workspace.scanner import Workspace

VERSION = 2
MAX_STAGES = 100
DEFAULT_RETRIES = 2
LIFECYCLE_KEYS = ("owners", "states", "events", "resources", "termination", "invariants")
_NOTES = ("notes/**",)
_STAGE_ONLY = "stage_only"
Choice = TypeVar("Choice", bound=StrEnum)


def read_text(folder: Folder) -> str:
    """Return the text of `plan.toml`, or raise `UsageError` with the cause."""
    raw = folder.read(PLAN_FILE, MAX_FILE_BYTES)
    source = folder.prefix + PLAN_FILE
    if raw is None and PLAN_FILE not in folder.names():
        raise UsageError(
            f"there is no {source} here; write one with: gungnir plan propose {folder.plan_id}"
        )
    if raw is None:
        raise UsageError(f"{source}: it must be a readable file, and no link")
    try:
        return decode_small_text(raw)
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from error


def parse_plan(
    text: str, folder: Folder, kinds: Sequence[CheckKind], *, find_missing: bool = True
) -> Plan:
    """Return the plan in this text, or raise `UsageError` with all its faults.

    With `find_missing`, a command or a file that its checks need and lack is a fault too.
    """
    source = folder.prefix + PLAN_FILE
    table = Table(parse_toml(text, source))
    version = table.parse("version", lambda value: value)
    if isinstance(version, str):
        table.fault("version", f"is text; write version = {VERSION}, without the quotes")
    elif type(version) is not int or version != VERSION:
        problem = "is missing" if version is None else f"{version!r} is not supported"
        table.fault("version", f"{problem}; write version = {VERSION}")
    plan = _PlanReader(folder, kinds).plan(table)
    table.refuse_unknown_keys()
    table.faults += validation.order_faults(plan) + validation.permission_faults(plan)
    if find_missing:
        table.faults += validation.missing_commands(plan, folder.workspace)
        table.faults += validation.missing_files(plan, folder.workspace)
    table.raise_faults(source)
    # The plan takes the form in which the ledger will give it back.
    return Plan.from_json(json.loads(json.dumps(plan.to_json())))


@attrs.frozen
class _PlanReader:
    folder: Folder
    kinds: Sequence[CheckKind]

    def plan(self, table: Table) -> Plan:
        """Build the plan from the file's top table, recording each fault instead of raising."""
        shared = self._contract(table)
        if "goal" not in table.data:
            table.fault("goal", 'is missing; say what the plan is for, like goal = "Ship 2.0"')
        owner = table.get("owner", str) or "the user"
        retries = table.count("retries", 0)
        tables = list(table.tables("stage"))
        if len(tables) > MAX_STAGES:
            table.fault("stage", f"over the limit of {MAX_STAGES} stages; split the plan")
            tables = []
        elif not table.data.get("stage"):
            table.fault("stage", "the plan has none; add a [[stage]] with an id and a check")
        stages: list[Stage] = []
        for each in tables:
            closes = each is tables[-1] and bool(table.data.get("check"))
            stages.append(self._stage(each, shared, owner, stages, closes))
        own = [each for stage in stages for each in stage.contract.protect[len(shared.protect) :]]
        lifted = [pattern for pattern in own if shared.protect and pattern.startswith("!")]
        return Plan(
            goal=shared.goal or "",
            owner=owner,
            retries=DEFAULT_RETRIES if retries is None else retries,
            protect=(*shared.protect, *lifted),
            lifecycle=_lifecycle(table),
            stages=tuple(stages),
            checks=shared.checks,
        )

    def _stage(
        self,
        table: Table,
        shared: Contract,
        owner: str,
        earlier: Sequence[Stage],
        closes: bool,
    ) -> Stage:
        """Read one `[[stage]]` table.

        The stage that `closes` a plan comes after all others and has the plan's own checks.
        """
        stage_id = table.parse("id", parse_name)
        if stage_id is not None:
            table.where = f"stage {stage_id}: "
        elif "id" not in table.data:
            table.fault("id", 'is missing; name the stage, like id = "survey"')
        kind = _choice(table, "kind", Kind) or Kind.IMPLEMENTATION
        for_itself = _take_stage_only(table)
        own = self._contract(table)
        if not table.data.get("check") and not closes:
            table.fault("check", 'there is none; add a [[stage.check]], like run = "make test"')
        question = table.get("question", str) or own.goal or shared.goal or ""
        if "question" in table.data and "goal" in table.data:
            table.fault("goal", "the stage has a question too; keep one of them")
        scope = table.texts("scope", parse_pattern)
        if scope is None and kind is not Kind.IMPLEMENTATION:
            scope = _NOTES
        checks = own.checks + shared.checks if closes else own.checks
        if evidence := _prototype_evidence(table, kind):
            scope, checks = (
                (*(scope or ()), exact_pattern(evidence)),
                (*checks, self._evidence_check(evidence)),
            )
        needs = table.texts("needs")
        if needs is None:
            needs = tuple(stage.id for stage in earlier[-1:])
        own_limits = {
            key: value
            for key, value in attrs.asdict(own.limits).items()
            if isinstance(given := table.data.get("limits"), dict) and key in given
        }
        stage = Stage(
            id=stage_id or f"#{len(earlier) + 1}",
            kind=kind,
            question=question,
            owner=table.get("owner", str) or owner,
            needs=tuple(dict.fromkeys([*needs, *(stage.id for stage in earlier if closes)])),
            handoff=table.get("handoff", str),
            retention=_choice(table, "retention", Retention) or Retention.KEEP_FINAL,
            contract=Contract(
                goal=question,
                checks=with_distinct_names(checks),
                protect=shared.protect + own.protect,
                scope=scope,
                poll=shared.poll + own.poll,
                allow_running=shared.allow_running + own.allow_running,
                brief=own.brief if "brief" in table.data else shared.brief,
                limits=attrs.evolve(shared.limits, **own_limits),
                writable=shared.writable + own.writable,
                readable=shared.readable + own.readable,
                env=shared.env + own.env,
                hide=shared.hide + own.hide,
                in_place=shared.in_place or own.in_place,
            )
            .with_sessions(shared)
            .with_sessions(own),
            stage_only=tuple(check.name for check in itertools.compress(own.checks, for_itself)),
        )
        table.refuse_unknown_keys()
        return stage

    def _contract(self, table: Table) -> Contract:
        checks = table.data.get("check")
        if isinstance(checks, list):
            kept = [check for check in checks if self._schema_is_inside(table, check)]
            table.data = {**table.data, "check": kept} if kept != checks else table.data
        contract = read_contract(table, self.folder.workspace / self.folder.prefix, self.kinds)
        table.data = {**table.data, "check": checks} if checks else table.data
        return contract

    def _schema_is_inside(self, table: Table, check: Any) -> bool:
        """Tell whether a check's schema lies in the workspace, and note a fault if not.

        A model may have written this name, and must not have us read a file for it.
        """
        name = check.get("answer") if isinstance(check, dict) else None
        try:
            if isinstance(name, str):
                Workspace(self.folder.workspace).read(str(Path(self.folder.prefix, name)))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            table.fault("check", f"answer: {name}: {cause}; put the schema beside the plan")
            return False
        return True

    def _evidence_check(self, evidence: str) -> Check:
        """Return the check that a prototype's evidence exists and is not empty."""
        path = shlex.quote(evidence)
        check = {"name": "prototype evidence", "run": f"test -f {path} && test -s {path}"}
        return read_contract(Table({"check": [check]}), self.folder.workspace, self.kinds).checks[0]


def _choice(table: Table, key: str, choices: type[Choice]) -> Choice | None:
    def parse(value: Any) -> Choice:
        if value not in list(choices):
            raise ValueError(f"{value!r} is unknown; use {', '.join(choices)}")
        return choices(value)

    return table.parse(key, parse)


def _take_stage_only(stage: Table) -> list[bool]:
    """Remove the key `stage_only` from each check, and return which had it.

    A contract does not know that key.
    """
    checks = stage.data.get("check")
    if not isinstance(checks, list) or not all(isinstance(check, dict) for check in checks):
        return []
    marks = [bool(check.get(_STAGE_ONLY, bool)) for check in stage.tables("check")]
    bare = [{key: check[key] for key in check if key != _STAGE_ONLY} for check in checks]
    stage.data = {**stage.data, "check": bare}
    return marks


def _prototype_evidence(table: Table, kind: Kind) -> str | None:
    """Return the path of a prototype's evidence, or None if there is no valid one.

    It records a fault if a prototype lacks one, or another kind of stage has one.
    """
    key = "prototype_evidence"
    if kind is Kind.PROTOTYPE and key not in table.data:
        table.fault(key, f'a prototype needs one; name its file, like {key} = "notes/trial.md"')
    if not table.get(key, str):
        return None
    if kind is not Kind.PROTOTYPE:
        table.fault(key, 'only a prototype has one; remove it, or write kind = "prototype"')
        return None
    return table.parse(key, parse_path)


def _lifecycle(plan: Table) -> dict[str, list[str]] | None:
    """Read the `lifecycle` table and record its faults, or return None if there is none."""
    table = plan.table("lifecycle")
    if not isinstance(plan.data.get("lifecycle"), dict):
        return None
    for key in LIFECYCLE_KEYS:
        if table.data.get(key, []) == []:
            table.fault(key, f'a lifecycle must list them; write {key} = ["..."]')
    lifecycle = {key: list(table.texts(key) or ()) for key in LIFECYCLE_KEYS}
    table.refuse_unknown_keys()
    return lifecycle
