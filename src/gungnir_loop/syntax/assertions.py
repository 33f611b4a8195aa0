"""The tests in a file, with what each asserts."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tree_sitter import Node

from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.languages.built_in import BUILT_IN
from gungnir_loop.syntax.nodes import is_comment, lines_of, text_of, walk
from gungnir_loop.syntax.source import REMEMBERED_FILES, Source, parse

NAMED_AS_A_CHECK = re.compile(r"_*(assert|check|verify|expect|ensure|must|should)", re.IGNORECASE)


class WrittenTest(NamedTuple):
    names: tuple[str, ...]
    """Its classes, modules or groups, then its own name. `*` is a part that is computed."""
    lines: tuple[int, int]
    assertions: tuple[str, ...]
    """Without layout, comments and the choice of quotes. A call of a helper counts if the helper
    is in this file and asserts, is named like a check, or is handed Go's `t`."""
    calls: frozenset[str]
    """The last name of all that it calls. One of them may be a helper in another file."""
    silenced: tuple[str, ...] = ()
    """The assertions whose failure it catches and ignores. They are not among the others."""


def written_tests(
    path: str, text: str, languages: Sequence[Language] = BUILT_IN
) -> list[WrittenTest] | None:
    """Return the file's tests, or None if it cannot be parsed. Go's subtests count as one test."""
    source = parse(path, text.encode(errors="replace"), languages)
    return None if source is None else list(_tests_in(source))


@functools.lru_cache(REMEMBERED_FILES)
def _tests_in(source: Source) -> Sequence[WrittenTest]:
    language, helpers, tests = source.language, asserting_functions(source), []
    for names, node in language.tests(source.root):
        live, silenced = assertions_in(language, node, helpers)
        tests.append(
            WrittenTest(tuple(names), lines_of(node), live, _called(language, node), silenced)
        )
    return tests


def assertions_in(
    language: Language, root: Node, helpers: Collection[str] = ()
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the assertions under the node that can fail it, and those that are silenced."""
    found = _assertions(language, root, helpers)
    silent_parts = filter(None, map(language.silenced_part, walk(root)))
    silenced = {each for part in silent_parts for each in _assertions(language, part, helpers)}
    return (
        tuple(_normalised(each) for each in found if each not in silenced),
        tuple(_normalised(each) for each in found if each in silenced),
    )


def named_by(test_id: str, tests: Sequence[WrittenTest]) -> list[WrittenTest]:
    """Return the tests that fit a runner's id best: several, if it cannot tell them apart."""
    fits = [_fit(test_id, test.names) for test in tests]
    best = max(fits, default=0)
    return [test for test, fit in zip(tests, fits, strict=True) if fit == best > 0]


def _fit(test_id: str, names: Sequence[str]) -> int:
    """Score how well the names fit the id, with 0 for not at all.

    An inherited test has another class in its id, so only the last name must be there.
    """
    *groups, own = (".*".join(map(re.escape, re.split(r"\*+", name, maxsplit=2))) for name in names)
    found = re.search(rf"(?:^|[:./]|> ){own}(?:$|[\[/]|::| [(#\[])", test_id)
    if not found:
        return 0
    before = test_id[: found.start() + 1]
    around = sum(1 if re.search(rf"(?<!\w){each}(?!\w)", before) else -1 for each in groups)
    return 1000 * (1 + len(names[-1].replace("*", ""))) + around


def _assertions(language: Language, root: Node, helpers: Collection[str]) -> list[Node]:
    found: list[Node] = []
    for node in walk(root, lambda each: bool(found) and each.end_byte <= found[-1].end_byte):
        name = _last_name(language, node)
        if language.asserts(node) or name in helpers or NAMED_AS_A_CHECK.match(name):
            found.append(node)
    return found


def asserting_functions(source: Source) -> set[str]:
    """Return the names of the file's functions that assert, themselves or through another."""
    language = source.language
    callers: dict[str, list[str]] = {}
    pending = []
    for node in walk(source.root):
        if node.type in language.functions and (name := language.name_of(node)):
            for called in _called(language, node):
                callers.setdefault(called, []).append(name)
            if _assertions(language, node, ()):
                pending.append(name)
    found = set()
    while pending:
        found.add(name := pending.pop())
        pending += callers.pop(name, ())
    return found


def _called(language: Language, root: Node) -> frozenset[str]:
    return frozenset(_last_name(language, node) for node in walk(root)) - {""}


def _last_name(language: Language, node: Node) -> str:
    if node.type not in language.calls:
        return ""
    return re.split(r"\W", language.callee(node)[-200:])[-1]


def _normalised(root: Node) -> str:
    """Return the node's text without layout, comments and the choice of quotes."""
    words, end = [], 0
    for node in walk(root, is_comment):
        if node.start_byte >= end and (not node.child_count or "string" in node.type):
            words.append(text_of(node).replace("'", '"').replace("\r\n", "\n"))
            end = node.end_byte
    return re.sub(r" ,(?= [)\]}])| ;", "", " ".join(words))
