"""The contract options that `run` and `check` share, and what they add to a contract."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import attrs

from gungnir_loop.checks import CheckKind
from gungnir_loop.contract.file import parse_contract, with_distinct_names
from gungnir_loop.contract.model import PROJECT_FILE, TESTS, Check, Contract
from gungnir_loop.errors import UsageError
from gungnir_loop.stored import stored

StrPath: TypeAlias = str | os.PathLike[str]


@attrs.frozen(kw_only=True)
class ContractOptions:
    """The options of a command, or the arguments of the API, that make up a contract."""

    contract: StrPath | None = None
    no_contract: bool = False
    checks: Sequence[str] = ()
    tests: str | Sequence[str] | None = None
    may_fail: Sequence[str] = ()
    may_change: Sequence[str] = ()
    expect: str | None = None
    protect: Sequence[str] = ()
    writable: Sequence[StrPath] = ()
    readable: Sequence[StrPath] = ()
    pass_env: Sequence[str] = ()
    hide: Sequence[str] = ()
    in_place: bool = False
    examiner: str | None = None
    parallel: bool = False
    best_of: int | None = None
    limits: Mapping[str, Any] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        for name in (
            "checks",
            "protect",
            "may_fail",
            "may_change",
            "writable",
            "readable",
            "pass_env",
            "hide",
        ):
            require_list(name, getattr(self, name))
        if not isinstance(self.tests, Iterable | None):
            raise UsageError("tests takes a command, or a list of commands")
        if not isinstance(self.contract, str | os.PathLike | None):
            raise UsageError("contract takes the path of a contract file")
        if self.contract and self.no_contract:
            raise UsageError("give --contract or --no-contract, not both")

    @property
    def given_sessions(self) -> dict[str, Any]:
        """Return the options about the examiner and parallel attempts that were given."""
        given = {"examiner": self.examiner, "parallel": self.parallel, "best_of": self.best_of}
        if self.best_of is not None and self.given_limits.get("attempts"):
            raise UsageError("--best-of N makes N attempts; leave out --attempts")
        return {key: value for key, value in given.items() if value not in (None, False)}

    def file_in(self, env: Mapping[str, str]) -> StrPath | None:
        """Return the contract file that the user has named, by an option or in this environment."""
        return None if self.no_contract else self.contract or env.get("GUNGNIR_CONTRACT")

    @property
    def test_commands(self) -> list[str]:
        return [self.tests] if isinstance(self.tests, str) else [*(self.tests or ())]

    @property
    def given_limits(self) -> dict[str, Any]:
        return {key: value for key, value in self.limits.items() if value is not None}

    @property
    def asks_for_proof(self) -> bool:
        """Tell whether any option gives something to check."""
        return bool(self.contract or self.checks or self.test_commands or self.protect)

    def to_contract(self, kinds: Sequence[CheckKind], folder: Path) -> Contract:
        """Return the contract that these options make with no file.

        Relative paths start at `folder`.
        """
        expect = {"expect": self.expect} if self.expect else {}
        written = {
            "check": [{"run": command} for command in self.checks]
            + [{TESTS: command, **expect} for command in self.test_commands],
            "protect": [*self.protect],
            "hide": [*self.hide],
            "writable": _paths("writable", self.writable),
            "readable": _paths("readable", self.readable),
            "env": [*self.pass_env],
            "limits": self.given_limits,
            **self.given_sessions,
        }
        return parse_contract(written, "arguments", folder, kinds)

    def added_to(self, base: Contract, kinds: Sequence[CheckKind], folder: Path) -> Contract:
        """Return `base` with these options.

        They add to its checks and paths, and override its limits.
        """
        own = self.to_contract(kinds, folder)
        checks = with_distinct_names(base.checks + own.checks)
        limits = {key: getattr(own.limits, key) for key in self.given_limits}
        return attrs.evolve(
            base.with_grants(own.grants).with_sessions(own),
            checks=self.test_options.applied_to(checks),
            protect=base.protect + own.protect,
            hide=base.hide + own.hide,
            in_place=base.in_place or self.in_place,
            source=None if PROJECT_FILE in self.may_change else base.source,
            limits=attrs.evolve(base.limits, **limits),
        )

    @property
    def test_options(self) -> "OptionsForTests":
        """Return what the options say about suites that they do not name themselves."""
        expect = None if self.test_commands else self.expect
        return OptionsForTests(expect, tuple(self.may_fail), tuple(self.may_change))


@stored("expect may_fail may_change")
class OptionsForTests(NamedTuple):
    """The options that adjust every `tests` check of a contract."""

    expect: str | None = None
    may_fail: tuple[str, ...] = ()
    may_change: tuple[str, ...] = ()

    def applied_to(self, checks: Sequence[Check]) -> tuple[Check, ...]:
        """Return these checks with the options. Raise `UsageError` if none can take them."""
        if self.expect not in (None, "fixed", "same"):
            raise UsageError('expect must be "fixed", or "same" for a refactoring')
        is_about_tests = self.expect or self.may_fail or {*self.may_change} - {PROJECT_FILE}
        if is_about_tests and all(check.kind != TESTS for check in checks):
            needs = "--expect needs" if self.expect else "--may-fail and --may-change need"
            raise UsageError(f"{needs} --tests")
        return tuple(self._adjusted(each) if each.kind == TESTS else each for each in checks)

    def _adjusted(self, check: Check) -> Check:
        settings = dict(check.settings)
        for key, given in (("may_fail", self.may_fail), ("may_change", self.may_change)):
            if given:
                settings[key] = list(dict.fromkeys([*settings.get(key, ()), *given]))
        if self.expect:
            settings["expect"] = self.expect
        return attrs.evolve(check, settings=settings)


def _paths(name: str, given: Iterable[StrPath]) -> list[str]:
    try:
        return [os.fspath(path) for path in given]
    except TypeError as error:
        raise UsageError(f"{name} takes a list of paths") from error


def require_list(name: str, given: object) -> None:
    """Raise `UsageError` unless this argument is a list, or another iterable that is no string."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        example = "" if given is None else repr(given)
        raise UsageError(f"{name} takes a list; write {name}=[{example}]")
