"""A file with its syntax tree."""

from collections.abc import Sequence
from typing import NamedTuple

import tree_sitter

from gungnir_loop.syntax.language import Language

LARGEST_SOURCE_BYTES = 1_000_000


class Source(NamedTuple):
    path: str
    content: bytes
    language: Language
    root: tree_sitter.Node


def language_of(path: str, languages: Sequence[Language]) -> Language | None:
    return next((each for each in languages if path.endswith(tuple(each.endings))), None)


def parse(path: str, content: bytes, languages: Sequence[Language]) -> Source | None:
    """None for another language, a file that is too large, and one that the grammar rejects."""
    language = language_of(path, languages)
    if language is None or len(content) > LARGEST_SOURCE_BYTES:
        return None
    root = tree_sitter.Parser(tree_sitter.Language(language.grammar(path))).parse(content).root_node
    return None if root.has_error else Source(path, content, language, root)
