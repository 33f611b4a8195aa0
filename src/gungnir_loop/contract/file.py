"""Parsing a user's TOML into a `Contract`."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.durations import parse_duration
from gungnir_loop.contract.model import PROTECT_VERDICT, SCOPE_VERDICT, Check, Contract, Limits
from gungnir_loop.contract.patterns import parse_pattern, parse_variable, parse_writable
from gungnir_loop.contract.tables import Table
from gungnir_loop.errors import PluginError
from gungnir_loop.masking import Secrets, assigned_in

MAX_CHECKS = 200


def parse_contract(
    data: Mapping[str, Any], source: object, folder: Path, kinds: Sequence[CheckKind]
) -> Contract:
    """Return the contract that this TOML data holds.

    Raise `UsageError` with all its faults, each headed by `source`.
    """
    table = Table(data)
    contract = read_contract(table, folder, kinds)
    table.refuse_unknown_keys()
    table.raise_faults(source)
    checks = with_distinct_names([*map(_without_secrets, contract.checks)])
    return attrs.evolve(contract, checks=checks)


def _without_secrets(check: Check) -> Check:
    """Mask the secrets in a check's name and description.

    Only its settings keep a secret that a command spells out, since it must run again.
    """
    mask = Secrets([*os.environ.items(), *assigned_in(check.subject)]).masked_output
    return attrs.evolve(check, name=mask(check.name), description=mask(check.description))


def read_contract(table: Table, folder: Path, kinds: Sequence[CheckKind]) -> Contract:
    """Read a contract's keys from a table that may have others. Faults stay in the table."""
    tables = list(table.tables("check"))
    if len(tables) > MAX_CHECKS:
        table.fault("check", f"over the limit of {MAX_CHECKS} checks; join some in a script")
        tables = []
    checks = [check for each in tables if (check := _read_check(each, folder, kinds))]
    return Contract(
        goal=table.get("goal", str),
        checks=with_distinct_names(checks),
        protect=table.texts("protect", parse_pattern) or (),
        poll=table.texts("poll") or (),
        allow_running=table.texts("allow_running") or (),
        brief=table.get("brief", bool) is not False,
        limits=read_limits(table.table("limits")),
        writable=table.texts("writable", partial(parse_writable, folder=folder)) or (),
        readable=table.texts("readable", partial(parse_writable, folder=folder)) or (),
        env=table.texts("env", parse_variable) or (),
        hide=table.texts("hide", parse_pattern) or (),
        examiner=table.get("examiner", str),
        parallel=table.get("parallel", bool) is True,
        best_of=table.count("best_of", 2),
        in_place=table.get("in_place", bool) is True,
    )


def with_distinct_names(checks: Sequence[Check]) -> tuple[Check, ...]:
    """Return these checks, with a number added to each name that is already taken."""
    taken = {PROTECT_VERDICT, SCOPE_VERDICT}
    named = []
    for check in checks:
        name, number = check.name, 1
        while name in taken:
            number += 1
            name = f"{check.name} ({number})"
        taken.add(name)
        named.append(attrs.evolve(check, name=name))
    return tuple(named)


def _read_check(table: Table, folder: Path, kinds: Sequence[CheckKind]) -> Check | None:
    """Read one `[[check]]` table, or note its faults and return None."""
    name, resources = table.get("name", str), table.texts("resources")
    matching = [kind for kind in kinds if kind.key in table.data]
    # A plugin's kind may have an option that is also another kind's key.
    matching = [k for k in matching if not any(k.key in o.options for o in matching)] or matching
    if len(matching) != 1:
        keys = [kind.key for kind in kinds]
        table.fault("", f"needs exactly one of {', '.join(keys)}; give each check its own table")
        table.refuse_unknown_keys(*keys, *(option for kind in kinds for option in kind.options))
        return None
    kind = matching[0]
    faults_before = len(table.faults)
    given = {key: table.get(key, type_) for key, type_ in {kind.key: str, **kind.options}.items()}
    table.refuse_unknown_keys()
    if len(table.faults) > faults_before:
        return None
    try:
        settings = kind.prepare({k: v for k, v in given.items() if v is not None}, folder)
        settings = json.loads(json.dumps(dict(settings)))  # The ledger returns it in this form.
        description = kind.describe(settings)
    except ValueError as error:
        table.faults.append(f"{table.where}{error}")
        return None
    except Exception as error:
        raise PluginError.of(kind, error) from error
    return Check(
        kind=kind.key,
        name=name or table.data[kind.key],
        description=description,
        settings=settings,
        resources=resources or (),
    )


def _parse_cost(given: Any) -> float:
    if type(given) not in (int, float) or not 0 < given < math.inf:
        raise ValueError(f"must be a number of US dollars above 0, like 2.5, not {given!r}")
    return float(given)


def read_limits(table: Table) -> Limits:
    """Read a `[limits]` table, with the default for each key that it lacks."""
    given: dict[str, Any] = {
        "steps": table.count("steps", 1),
        "tokens": table.count("tokens", 1),
        "refusals": table.count("refusals", 0),
        "attempts": table.count("attempts", 1),
        "cost": table.parse("cost", _parse_cost),
        "stall_notice": table.count("stall_notice", 3),
        "stall_stop": table.count("stall_stop", 4),
    } | {key: table.parse(key, parse_duration) for key in ("time", "quiet", "wait", "outage")}
    table.refuse_unknown_keys()
    limits = Limits(**{key: value for key, value in given.items() if value is not None})
    if limits.stall_stop <= limits.stall_notice:
        table.fault("stall_stop", f"must be above stall_notice, which is {limits.stall_notice}")
    return limits
