"""A source file with its syntax tree."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import tree_sitter

from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.nodes import ancestors

LARGEST_SOURCE_BYTES = 1_000_000
REMEMBERED_FILES = 16
"""How many versions of files stay parsed. Several stages of a judgement read the same ones."""


class Replacement(NamedTuple):
    """New text for a range of a file's bytes."""

    start: int
    end: int
    text: str


class Source(NamedTuple):
    path: str
    content: bytes
    language: Language
    root: tree_sitter.Node

    def replaced(self, replacements: Iterable[Replacement]) -> bytes:
        """Return the content with these replacements made. They must not overlap."""
        pieces, done = [], 0
        for start, end, text in sorted(replacements, key=lambda each: each.start):
            pieces += [self.content[done:start], text.encode()]
            done = end
        return b"".join([*pieces, self.content[done:]])

    def bare_code(self) -> str:
        """Return the text with all that has no effect blanked, one character for each byte."""
        content, is_inert = bytearray(self.content), self.language.inert(self.root)
        pending = [self.root]
        while pending:
            if is_inert(node := pending.pop()):
                span = slice(*node.byte_range)
                content[span] = re.sub(rb"[^\n]", b" ", content[span])
            else:
                pending += node.children
        return content.decode("latin-1")

    def functions_around(self, node: tree_sitter.Node) -> list[tree_sitter.Node]:
        """Return the functions that hold the node, the innermost first."""
        return [each for each in ancestors(node) if each.type in self.language.functions]


def language_of(path: str, languages: Sequence[Language]) -> Language | None:
    """Return the language that the path's ending names."""
    return next((each for each in languages if path.endswith(tuple(each.endings))), None)


def parse(path: str, content: bytes, languages: Sequence[Language]) -> Source | None:
    """Parse a file. Return None for another language, too large a file or a syntax error."""
    language = language_of(path, languages)
    if language is None or len(content) > LARGEST_SOURCE_BYTES:
        return None
    return _parsed(path, content, language)


@functools.lru_cache(REMEMBERED_FILES)
def _parsed(path: str, content: bytes, language: Language) -> Source | None:
    root = syntax_tree(path, content, language)
    return None if root.has_error else Source(path, content, language, root)


def syntax_tree(path: str, content: bytes, language: Language) -> tree_sitter.Node:
    """Return the root of the file's tree, which may hold errors."""
    return tree_sitter.Parser(tree_sitter.Language(language.grammar(path))).parse(content).root_node
