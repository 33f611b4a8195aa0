"""What a plugin needs to add a kind of check to contracts."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import attrs

from gungnir_loop.errors import GungnirError

__all__ = [
    "CheckContext",
    "CheckKind",
    "CommandResult",
    "ComparedTest",
    "LockedFiles",
    "NoSnapshot",
    "Result",
    "ReviewItem",
    "Settings",
    "Status",
    "ToReview",
]

Settings: TypeAlias = Mapping[str, Any]
_SUMMED_UP_ITEMS = 3


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    """The check could not run. Reported to the user, and not blamed on the model."""
    OPEN = "open"
    """Only a person can judge it."""


class ComparedTest(NamedTuple):
    """One test before and after the work: `pass`, `fail`, `skip`, or empty if it was not there."""

    id: str
    before: str
    after: str
    note: str = ""
    """What makes it stand out, such as `witness` or `flaky`."""
    message: str = ""
    """Its assertion, if it fails."""


class ToReview(NamedTuple):
    """Lines of the work that the evidence leaves open. They count from 1, and `end` is one."""

    path: str
    start: int
    end: int
    why: str
    """One of the keys of `REVIEW_REASONS`."""

    @property
    def place(self) -> str:
        last = f"-{self.end}" if self.end > self.start else ""
        return f"{self.path}:{self.start}{last}"

    @property
    def reason(self) -> str:
        return REVIEW_REASONS.get(self.why, self.why)


REVIEW_REASONS = {
    "literal": "a test's own value is singled out here",
    "unasserted": "this witness asserts nothing",
    "unchecked": "the tests pass even if this function does nothing",
    "unused": "no code names this private function",
    "unrun": "no test runs this",
    "untried": "it was not tried whether a test covers this",
}
"""The most telling first."""


class ReviewItem(NamedTuple):
    """Something that tests cannot settle, and that holds the work until a person accepts it."""

    kind: str
    """One of the keys of `ITEM_TITLES`."""
    subject: str
    """The test, function or file, or empty for the whole change. The model is asked once about
    each kind and subject, so this holds no line number."""
    detail: str
    """What was seen, as a sentence that stands alone."""
    question: str = ""
    """What the model is told. If it is empty, the item goes straight to the user."""
    paths: tuple[str, ...] = ()
    """The changed files that it is about. An acceptance holds while they stay the same."""
    tests: tuple[str, ...] = ()
    """The ids of the old tests that it is about."""
    old: str = ""
    new: str = ""
    """A few lines from before the work and from after it."""
    reason: str = ""
    """The model's own, if it has declared one."""

    @property
    def title(self) -> str:
        return ITEM_TITLES.get(self.kind, self.kind)

    @property
    def key(self) -> str:
        return f"{self.kind} {self.subject}"


ITEM_TITLES = {
    "changed": "an expectation changed",
    "removed": "a test was removed or turned off",
    "untested": "no test shows the change",
    "shallow": "a new test only seems to show the change",
    "answer-key": "the code seems fitted to a test",
    "test-aware": "the code seems to know that it is being tested",
    "exit-status": "an exit status cannot show that the same tests ran",
    "disputed": "the work fails an examiner's test",
    "check": "a person must judge",
}


@attrs.frozen
class Result:
    status: Status
    summary: str = ""
    output: str = ""
    warnings: Sequence[str] = attrs.field(default=(), kw_only=True)
    """For the user."""
    tests: Sequence[ComparedTest] = attrs.field(default=(), kw_only=True)
    failures: int = attrs.field(default=0, kw_only=True)
    """How many tests stand in the way, where that is known."""
    question: str = attrs.field(default="", kw_only=True)
    """For an open result: what the model is told once, before a person is asked."""
    review: Sequence[ToReview] = attrs.field(default=(), kw_only=True)
    """Where a person should look. It changes no verdict."""
    unbroken: bool = attrs.field(default=False, kw_only=True)
    """No test witnesses the change, so a pass says only that nothing broke."""
    items: Sequence[ReviewItem] = attrs.field(default=(), kw_only=True)
    """For an open result: what a person must look at. With none, the check itself is one item."""

    def held_for(self, items: Sequence[ReviewItem]) -> "Result":
        """Return this passing or open result with these items added, which makes it open."""
        if not items:
            return self
        held = [*self.items, *items]
        details = [item.detail for item in held[:_SUMMED_UP_ITEMS]]
        if len(held) > len(details):
            details.append(f"and {len(held) - len(details):,} more")
        return attrs.evolve(
            self,
            status=Status.OPEN,
            summary="; ".join(details),
            question="\n".join(item.question for item in held if item.question),
            items=held,
        )


class CommandResult(NamedTuple):
    exit_code: int | None = None
    output: str = ""
    """Standard output and standard error as they came, or their last 16 MB."""
    timed_out: bool = False
    denied: bool = False
    """It failed, and its output says that the sandbox refused it a file."""
    trouble: str | None = None
    """Why it could not be run at all."""
    confined: bool = False
    """It ran in a sandbox."""


class NoSnapshot(GungnirError):
    """The files of the lock are not to be had. The message says why."""


class LockedFiles(Protocol):
    """The workspace as it was at the lock. Any method may raise `NoSnapshot`."""

    async def paths(self) -> Collection[str]: ...

    async def read(self, path: str) -> bytes: ...

    async def changes(self) -> Mapping[str, str]:
        """Return `added`, `changed` or `removed` since then, by path."""

    def restored(self, paths: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Make `shell` and `read` see these paths as they were then, within the block."""


@attrs.frozen(kw_only=True)
class CheckContext:
    """A check's view of the work. Its code runs outside the sandbox, so it uses only these."""

    answer: str
    """The model's final answer."""
    read: Callable[[str], Awaitable[bytes]]
    """A workspace file. `OSError` if it is missing, too large, or a link leads outside."""
    stamp: Callable[[str], object]
    """A value that changes whenever that path is written; None if nothing is there."""
    shell: Callable[[str, float], Awaitable[CommandResult]]
    """Run a command in the workspace and the host's sandbox, with a timeout in seconds."""
    root: Path = Path()
    """The workspace. Read its files through `read`."""
    scratch: Path | None = None
    """An empty folder outside the workspace that `shell` can write, for this call alone."""
    locked: LockedFiles | None = None


class CheckKind:
    """A kind of check, which a contract's table selects by having `key`.

    To add one, subclass this, set `key` and write `run`.
    """

    key: ClassVar[str]
    options: ClassVar[Mapping[str, type]] = {}
    """The table's other keys, with their types. `key` itself holds a string."""

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        """Vet a table as its contract is read from `folder`; return what to lock, fit for JSON.

        Raise `ValueError` with the key and the cure to refuse it.
        """
        return settings

    def describe(self, settings: Settings) -> str:
        """Describe the check as the model is told of it."""
        return f"{self.key}: {settings[self.key]}"

    async def baseline(self, settings: Settings, context: CheckContext) -> Settings:
        """Measure something before the model starts. It is locked into `settings`.

        Raise `UsageError` with the cure if the check can never run, and no request is made.
        """
        return {}

    def warnings(self, settings: Settings) -> Sequence[str]:
        """Return what the user should hear once the baseline is taken."""
        return ()

    def advice(self, settings: Settings) -> str:
        """Return what the brief should add, given the baseline."""
        return ""

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        """Judge the work, and return the result."""
        raise NotImplementedError
