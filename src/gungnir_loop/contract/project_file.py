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
"""These are allowed only as a plain name, since `MODEL@URL` names a server."""
_CHECK_KEYS = (
    *("name", "resources", "timeout", "human"),
    *(TESTS, "may_fail", "may_change", "expect", "paths", "report"),
    *("run", "exit", "junit", "file", "contains", "sha256", "absent"),
)
_LIMIT_KEYS = (
    *("steps", "tokens", "time", "cost", "refusals", "attempts"),
    *("quiet", "wait", "outage", "stall_notice", "stall_stop"),
)
_KEYS_OF_ANY_SUITE = ("may_fail", "may_change", "expect", "paths", "timeout")
_REFUSED = "not allowed in a file that is used unasked; to allow it, give the file with --contract"


def read_project_file(root: Path, name: str = PROJECT_FILE) -> dict[str, Any] | None:
    """Return the TOML data of a project's contract file, or None if there is no such file."""
    path = root / name
    if name == PROJECT_FILE and path.is_symlink():
        raise UsageError(f"{name} is a link; put the file itself there, or give it with --contract")
    if not path.exists():
        return None
    if not path.is_file():
        raise UsageError(f"{name} is no regular file")
    try:
        with path.open("rb") as stream:
            return parse_project_file(stream.read(MAX_FILE_BYTES + 1), name)
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from error


def parse_project_file(raw: bytes, source: str) -> dict[str, Any]:
    """Return the TOML data in these bytes, or raise `UsageError` with the cause."""
    try:
        return parse_toml(decode_small_text(raw), source)
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from error


def source_of(written: Mapping[str, Any], name: str = PROJECT_FILE) -> ContractSource:
    """Return the name and the digest of a contract file.

    Comments and line ends are no part of the digest.
    """
    return ContractSource(name, hashlib.sha256(ascii(written).encode()).hexdigest())


def was_edited(source: ContractSource | None, root: Path) -> bool:
    """Tell whether the file that a contract came from has changed since, or is gone."""
    if source is None:
        return False
    try:
        written = read_project_file(root, source.path)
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
    """Return the contract of a project's file, with each option in the place of its key."""
    _require_listed_keys(written, shown_as)
    parse_contract(written, shown_as, root, kinds)  # Overridden keys must be right too.
    checks = [_without_overridden_keys(each, options) for each in written.get("check", ())]
    if commands := options.test_commands:
        suites = [each for each in checks if TESTS in each]
        kept = {k: v for k, v in suites[0].items() if k in _KEYS_OF_ANY_SUITE} if suites else {}
        shared = kept if len(suites) == 1 else {}
        others = [each for each in checks if TESTS not in each]
        checks = [*({**shared, TESTS: command} for command in commands), *others]
    if options.checks:
        checks = [each for each in checks if "run" not in each]
    protect = [] if options.protect else written.get("protect", [])
    rest = {**written, "check": checks, "protect": protect}
    base = attrs.evolve(parse_contract(rest, shown_as, root, kinds), source=source_of(written))
    return attrs.evolve(options, tests=None).added_to(base, kinds, root)


def describe_checks_in_use(contract: Contract, shown_as: str = PROJECT_FILE) -> str:
    """Return the line that tells the user which file and checks are in use."""
    return f"using {shown_as}: {one_line('; '.join(contract.verdict_names), 300) or 'no check'}"


def _without_overridden_keys(check: Mapping[str, Any], options: ContractOptions) -> dict[str, Any]:
    """Return a check's table without the keys that options replace."""
    given = {"may_fail": options.may_fail, "may_change": options.may_change}
    return {key: value for key, value in check.items() if not given.get(key)}


def _require_listed_keys(written: Mapping[str, Any], source: str) -> None:
    """Raise `UsageError` for each key that a file which is used unasked may not have."""
    table = Table(written)
    models = [key for key in _MODEL_KEYS if "@" not in ascii(written.get(key))]
    _note_unlisted_keys(table, (*_KEYS, *models))
    _note_unlisted_keys(table.table("limits"), _LIMIT_KEYS)
    for check in table.tables("check"):
        _note_unlisted_keys(check, _CHECK_KEYS)
    table.raise_faults(source)


def _note_unlisted_keys(table: Table, allowed: Collection[str]) -> None:
    for key in (key for key in table.data if key not in allowed):
        if close := difflib.get_close_matches(key.lower(), allowed, n=1, cutoff=0.75):
            table.fault(key, f"unknown key; did you mean {close[0]!r}?")
        else:
            is_misplaced = key in _CHECK_KEYS and not table.where
            table.fault(key, "belongs under [[check]]" if is_misplaced else _REFUSED)
