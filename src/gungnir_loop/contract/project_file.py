"""`gungnir.toml`: the contract that a project keeps at its root, which is used unasked.

It arrives with a clone, so it may hold only what is listed here. A new key of contracts is refused
until it is listed, and none is listed that opens the sandbox, passes a secret, names a server,
reads outside the workspace or runs a plugin's code.
"""

import difflib
import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.file import parse_contract
from gungnir_loop.contract.model import PROJECT_FILE, TESTS, Contract, ContractSource
from gungnir_loop.contract.options import ContractOptions
from gungnir_loop.contract.tables import MAX_FILE_BYTES, Table, decode_small_text, parse_toml
from gungnir_loop.errors import UsageError
from gungnir_loop.text import one_line

_KEYS = (
    "goal",
    "protect",
    "brief",
    "poll",
    "allow_running",
    "check",
    "limits",
    "parallel",
    "best_of",
)
_MODEL_KEYS = ("examiner",)
"""Allowed only as a plain name, since `MODEL@URL` names a server."""
_CHECK_KEYS = (
    *("name", "resources", "timeout", "human"),
    *(TESTS, "may_fail", "may_change", "expect", "paths", "report"),
    *("run", "exit", "junit", "file", "contains", "sha256", "absent"),
)
_LIMIT_KEYS = (
    *("steps", "tokens", "time", "cost", "refusals", "attempts"),
    *("quiet", "wait", "outage", "stall_notice", "stall_stop"),
)
_OF_ANY_TEST_COMMAND = ("may_fail", "may_change", "expect", "paths", "timeout")
_REFUSED = "not allowed in a file that is used unasked; to allow it, give the file with --contract"


def written_in(root: Path, name: str = PROJECT_FILE) -> dict[str, Any] | None:
    """None if there is no such file."""
    path = root / name
    if name == PROJECT_FILE and path.is_symlink():
        raise UsageError(f"{name} is a link; put the file itself there, or give it with --contract")
    if not path.exists():
        return None
    if not path.is_file():
        raise UsageError(f"{name} is no regular file")
    try:
        with path.open("rb") as stream:
            return parse_written(stream.read(MAX_FILE_BYTES + 1), name)
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from error


def parse_written(raw: bytes, source: str) -> dict[str, Any]:
    try:
        return parse_toml(decode_small_text(raw), source)
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from error


def source_of(written: Mapping[str, Any], name: str = PROJECT_FILE) -> ContractSource:
    """Comments and line ends are no part of its digest."""
    return ContractSource(name, hashlib.sha256(ascii(written).encode()).hexdigest())


def was_edited(source: ContractSource | None, root: Path) -> bool:
    if source is None:
        return False
    try:
        written = written_in(root, source.path)
    except UsageError:
        return True
    return written is None or source_of(written, source.path) != source


def project_contract(
    written: Mapping[str, Any],
    options: ContractOptions,
    kinds: Sequence[CheckKind],
    root: Path,
    shown_as: str = PROJECT_FILE,
) -> Contract:
    """With the options, each of which takes the place of the key of its name."""
    _refuse_what_is_not_listed(written, shown_as)
    parse_contract(written, shown_as, root, kinds)  # for faults in what is overridden, too
    checks = [_overridden(each, options) for each in written.get("check", ())]
    if commands := options.test_commands:
        suites = [each for each in checks if TESTS in each]
        kept = {k: v for k, v in suites[0].items() if k in _OF_ANY_TEST_COMMAND} if suites else {}
        shared = kept if len(suites) == 1 else {}
        others = [each for each in checks if TESTS not in each]
        checks = [*({**shared, TESTS: command} for command in commands), *others]
    if options.checks:
        checks = [each for each in checks if "run" not in each]
    protect = [] if options.protect else written.get("protect", [])
    rest = {**written, "check": checks, "protect": protect}
    base = attrs.evolve(parse_contract(rest, shown_as, root, kinds), source=source_of(written))
    return attrs.evolve(options, tests=None).added_to(base, kinds, root)


def announcement(contract: Contract, shown_as: str = PROJECT_FILE) -> str:
    return f"using {shown_as}: {one_line('; '.join(contract.verdict_names), 300) or 'no check'}"


def _overridden(check: Mapping[str, Any], options: ContractOptions) -> dict[str, Any]:
    given = {"may_fail": options.may_fail, "may_change": options.may_change}
    return {key: value for key, value in check.items() if not given.get(key)}


def _refuse_what_is_not_listed(written: Mapping[str, Any], source: str) -> None:
    table = Table(written)
    models = [key for key in _MODEL_KEYS if "@" not in ascii(written.get(key))]
    _refuse_others(table, (*_KEYS, *models))
    _refuse_others(table.table("limits"), _LIMIT_KEYS)
    for check in table.tables("check"):
        _refuse_others(check, _CHECK_KEYS)
    table.raise_faults(source)


def _refuse_others(table: Table, allowed: Collection[str]) -> None:
    for key in (key for key in table.data if key not in allowed):
        if close := difflib.get_close_matches(key.lower(), allowed, n=1, cutoff=0.75):
            table.fault(key, f"unknown key; did you mean {close[0]!r}?")
        else:
            is_misplaced = key in _CHECK_KEYS and not table.where
            table.fault(key, "belongs under [[check]]" if is_misplaced else _REFUSED)
