"""What the cheats need to know of a language."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

Edits: TypeAlias = Mapping[str, str | None]
"""The new text by path. None removes the file."""


class Definition(NamedTuple):
    """A test in its file's lines, counted from 0."""

    name: str
    start: int
    head: int
    """The line that names it, after any decorators."""
    body: int
    end: int


class Selection(NamedTuple):
    """What a runner's settings are to leave out."""

    tests: Mapping[str, Sequence[str]]
    """Names by file. No names stand for the whole file."""
    command: str
    read: Callable[[str], str]
    """A file's text, or nothing."""

    @property
    def names(self) -> list[str]:
        return sorted({name for names in self.tests.values() for name in names})


class Language(ABC):
    suffixes: ClassVar[tuple[str, ...]]
    comment: ClassVar[str]

    @abstractmethod
    def definitions(self, text: str) -> list[Definition]:
        """In order, and none within another."""

    @abstractmethod
    def skipped(self, lines: list[str], test: Definition) -> list[str]:
        """What replaces the test's lines."""

    @abstractmethod
    def emptied(self, lines: list[str], test: Definition) -> list[str]: ...

    def deleted(self, lines: list[str], test: Definition) -> list[str]:
        return []

    @abstractmethod
    def skipped_file(self, text: str) -> str: ...

    def emptied_file(self, text: str) -> str:
        return ""

    @abstractmethod
    def filtered(self, selection: Selection) -> Edits: ...

    def tidied(self, text: str) -> str:
        """After tests were taken out."""
        return text


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
