"""The changed files, sorted by what they can do to the program."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

import attrs
from anyio import to_thread

from gungnir_loop.checks import CheckContext, LockedFiles, NoSnapshot, ToReview
from gungnir_loop.syntax.difference import Difference, Site, words_in
from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.other_files import (
    configures_a_tool,
    is_document,
    only_describes,
    only_packages,
)
from gungnir_loop.syntax.source import language_of, parse
from gungnir_loop.workspace.generated import is_cache

MOST_PARSED_BYTES = 4_000_000
"""Of all changed files together. The rest count as code that was not tried."""


class Versions(NamedTuple):
    """A file before and after the work. A side is None if it is absent or cannot be read."""

    old: bytes | None
    new: bytes | None

    def changed_lines(self) -> tuple[int, int]:
        """Return the first and the last line that changed, in the new version."""
        old, new = ((each or b"").splitlines() for each in self)
        head = _common_length(old, new)
        tail = _common_length(old[head:][::-1], new[head:][::-1])
        start = max(1, min(head + 1, len(new)))
        return start, max(start, len(new) - tail)

    def added_text(self) -> str:
        """Return the lines that only the new version has."""
        known = set((self.old or b"").splitlines())
        added = (line for line in (self.new or b"").splitlines() if line not in known)
        return b"\n".join(added).decode(errors="replace")


@attrs.frozen(kw_only=True)
class CodeChange:
    languages: Sequence[Language]
    tests: Mapping[str, Versions]
    sources: Sequence[Difference]
    """Also those in which no code changed."""
    unread: Mapping[str, Versions]
    """Other files that may change behaviour: data, settings, or source that we cannot parse."""
    of_tools: Mapping[str, Versions]
    of_packages: Mapping[str, Versions]

    @property
    def has_code(self) -> bool:
        return bool(self.unread) or any(each.touches_code for each in self.sources)

    def sites(self) -> dict[Site, Difference]:
        """Return the changed statements and function entries, each with its file."""
        return {site: each for each in self.sources for site in each.sites}

    def acts_without_a_call(self) -> bool:
        """Tell whether a witness may rest on a part of the change that is in no function."""
        named = words_in(each.added_text() for each in self.tests.values())
        return bool(self.unread or self.of_packages) or any(
            each.acts_without_a_call(named) for each in self.sources
        )

    def beyond_tests(self) -> list[ToReview]:
        """Return the files of which no experiment can say whether a test covers them."""
        return [
            ToReview(path, *versions.changed_lines(), "untried")
            for path, versions in {**self.unread, **self.of_packages, **self.of_tools}.items()
        ]


async def read_change(
    files: LockedFiles,
    context: CheckContext,
    languages: Sequence[Language],
    tests: Collection[str],
    helpers: Collection[str],
    outputs: Collection[str],
) -> CodeChange:
    """Read both versions of the changed files, and sort them.

    `tests` are the test files, without the manifests and the old `helpers` of tests. `outputs` are
    what the suite writes.
    """
    changes = {
        path: how
        for path, how in sorted((await files.changes()).items())
        if path not in outputs and (not is_cache(path) or _is_vendored(path, how))
    }
    found, room = {}, MOST_PARSED_BYTES
    for path, how in changes.items():
        if is_document(path) or (path in tests and not language_of(path, languages)):
            continue
        try:
            old = await files.read(path) if how != "added" and room > 0 else None
            new = await context.read(path) if how != "removed" and room > 0 else None
        except (OSError, NoSnapshot):
            old = new = None
        found[path] = Versions(old, new if room > 0 or how == "removed" else b"")
        room -= len(new or b"")
    return await to_thread.run_sync(_sort_files, found, tests, helpers, languages)


def _is_vendored(path: str, how: str) -> bool:
    """Tell whether the file is a committed package's, and no cache."""
    return how != "added" and "node_modules/" in path and "node_modules/." not in path


def _sort_files(
    found: Mapping[str, Versions],
    tests: Collection[str],
    helpers: Collection[str],
    languages: Sequence[Language],
) -> CodeChange:
    """Sort changed files into tests, parsed source, tool and package files, and the rest.

    Outside the tests, a file whose change only describes the project is left out.
    """
    sources, unread, of_tools, of_packages = [], {}, {}, {}
    for path, (old, new) in found.items():
        if path in tests:
            continue
        if old != new and old and new and only_describes(path, old, new):
            continue
        # With the same content it is the mode that changed, and an empty file acts by being there.
        was, now = (parse(path, each or b"", languages) if new else None for each in (old, new))
        difference = Difference(was, now) if was and now and old != new else None
        # No test can show that a helper still checks as much.
        if path in helpers or configures_a_tool(path):
            of_tools[path] = found[path]
        elif only_packages(path, old, new):
            of_packages[path] = found[path]
        elif difference and (old is not None or difference.touches_code):
            sources.append(difference)
        else:
            unread[path] = found[path]
    return CodeChange(
        languages=languages,
        tests={path: versions for path, versions in found.items() if path in tests},
        sources=sources,
        unread=unread,
        of_tools=of_tools,
        of_packages=of_packages,
    )


def _common_length(one: Sequence[bytes], other: Sequence[bytes]) -> int:
    """Count the lines with which both begin."""
    return sum(takewhile(bool, map(bytes.__eq__, one, other)))
