"""What the user asked of one `tests` check."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Self

import attrs

from gungnir_loop.checks import Settings
from gungnir_loop.contract.model import FIXED_IF_CODE
from gungnir_loop.suites.suite_run import WHOLE_COMMAND

FIXED = "fixed"
KEPT = "kept"
"""As `same`, but nothing need change. For a plan's stage that is checked again at the end."""

_PREPARATION = re.compile(r"^(?:\s*(?:cd|source|export|\.)\s[^&;|]*&&)+")
_CASE = re.compile(r"(.*?::[^\[]*)\[.*\]|([^ :]*?\.Test[^/.]*)/.*", re.DOTALL)
_WRAPPER = re.compile(r"\b(make|just|task|tox|nox|sh|bash|npm|pnpm|yarn|composer|rake)\b")


@attrs.frozen(kw_only=True)
class Terms:
    command: str
    may_fail: Sequence[str] = ()
    may_change: Sequence[str] = ()
    expect: str = FIXED
    may_be_unbroken: bool = False
    """A change needs no witness if it has no code, or if the old tests cover all of it."""
    paths: Sequence[str] = ()
    report: str | None = None
    timeout: float = 600

    @classmethod
    def among(cls, settings: Settings) -> Self:
        """Read the terms from a check's settings."""
        given = {key: settings[key] for key in attrs.fields_dict(cls) if key in settings}
        if given.get("expect") == FIXED_IF_CODE:
            given |= {"expect": FIXED, "may_be_unbroken": True}
        return cls(**{**given, "command": settings["tests"]})

    def to_settings(self) -> Settings:
        """Return the terms as a check's settings, which is how `suites` takes them."""
        return {"tests": self.command, **attrs.asdict(self)}

    def lets_fail(self, test: str) -> bool:
        return matches(self.name_of(test), self.may_fail)

    def lets_change(self, test: str) -> bool:
        return matches(self.name_of(test), self.may_change)

    def name_of(self, test: str) -> str:
        return self.command if test == WHOLE_COMMAND else test

    @property
    def is_chain(self) -> bool:
        """The command plainly has steps, each of which waits for the one before to pass."""
        return "&&" in _PREPARATION.sub("", self.command)

    @property
    def may_have_steps(self) -> bool:
        return self.is_chain or _WRAPPER.search(self.command) is not None


def matches(test: str, patterns: Sequence[str]) -> bool:
    """Tell whether a pattern names this test, the test that it is a case of, or its file.

    Brackets may be a test's parameters.
    """
    return any(
        fnmatchcase(name, pattern)
        or fnmatchcase(name, pattern.replace("[", "[[]"))
        or name.startswith((f"{pattern}::", f"{pattern} > "))
        for pattern in patterns
        for name in {test, without_parameters(test)}
    )


def without_parameters(test: str) -> str:
    """Return the id of the test that this is a case of: parametrized, or a subtest of Go's."""
    found = _CASE.fullmatch(test)
    return found[1] or found[2] if found else test
