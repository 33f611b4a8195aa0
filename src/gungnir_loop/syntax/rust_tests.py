"""The tests that stand in a Rust source file: functions, test-only items and doc examples."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import attrs
from tree_sitter import Node

from gungnir_loop.syntax.languages.rust import TEST_ATTRIBUTE, Rust, attributes_of, test_items
from gungnir_loop.syntax.literals import is_literal
from gungnir_loop.syntax.nodes import ancestors, field_text, is_comment, text_of, walk
from gungnir_loop.syntax.source import syntax_tree

_RUST = Rust()
_Span = tuple[int, int]


class DocComment(NamedTuple):
    item: str
    """The name of what it documents. Empty for the module itself."""
    text: str

    @property
    def examples(self) -> str:
        """Return the code of its examples."""
        lines = re.sub(r"(?m)^//[/!]", "", self.text)
        return "".join(lines.split("```")[1::2])


@attrs.frozen
class RustFile:
    """A file, read as far as its syntax allows. Work in progress may not compile."""

    content: bytes
    root: Node

    @classmethod
    def of(cls, text: str) -> "RustFile":
        content = text.encode(errors="replace")
        return cls(content, syntax_tree(".rs", content, _RUST))

    def test_functions(self) -> dict[str, str]:
        """Return the source of each test, by its path within the file."""
        return {name: self._text(span) for name, span in self._test_functions()}

    def test_code(self) -> list[str]:
        """Return the source of the outermost items that are built only for tests."""
        return list(map(self._text, self._test_spans()))

    def code(self) -> str:
        """Return the source without those items."""
        edges = [0, *(edge for span in self._test_spans() for edge in span), len(self.content)]
        return "".join(map(self._text, zip(edges[::2], edges[1::2], strict=True)))

    def declared_modules(self) -> list[str]:
        """Return the names of the modules that lie in files of their own."""
        modules = (each for each in self.root.children if each.type == "mod_item")
        return [field_text(each, "name") for each in modules if not field_text(each, "body")]

    def standard_imports(self) -> list[str]:
        """Return the `use` lines for the standard library."""
        texts = (text_of(each) for each in self.root.children if each.type == "use_declaration")
        return [
            each for each in texts if each.startswith(("use std::", "use core::", "use alloc::"))
        ]

    def doc_comments(self) -> Iterator[DocComment]:
        """Yield the documentation of each item that has some."""
        lines = (e for e in walk(self.root) if e.type == "line_comment" and field_text(e, "doc"))
        for item, comments in groupby(lines, _documented):
            text = "".join(f"{text_of(each).rstrip()}\n" for each in comments)
            yield DocComment(field_text(item, "name") if item else "", text)

    def _test_functions(self) -> Iterator[tuple[str, _Span]]:
        """Yield the full name and the span of each test function, including those in macros."""
        for names, node in _RUST.tests(self.root):
            yield "::".join(names), _with_attributes(node)
        for node in walk(self.root):
            if node.type == "token_tree" and node.parent and node.parent.type == "macro_invocation":
                modules = (each for each in ancestors(node) if each.type == "mod_item")
                path = [field_text(each, "name") for each in modules][::-1]
                for name, span in _tests_in_a_macro(node.children):
                    yield "::".join([*path, name]), span

    def _test_spans(self) -> list[_Span]:
        spans = [span for _, span in self._test_functions()]
        spans += map(_with_attributes, test_items(self.root))
        outermost: list[_Span] = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if not outermost or start >= outermost[-1][1]:
                outermost.append((start, end))
        return outermost

    def _text(self, span: _Span) -> str:
        return self.content[slice(*span)].decode(errors="replace")


def bare(source: str) -> str:
    """Return Rust source without comments and layout."""
    return _tokens(walk(RustFile.of(source).root, is_comment))


def assertions(source: str) -> list[str]:
    """Return what Rust source asserts, but for assertions whose panic it catches and ignores."""
    nodes = walk(RustFile.of(source).root, lambda e: is_comment(e) or bool(_RUST.silenced_part(e)))
    return re.findall(r"assert\w*![^;]*[^;}]|should_panic", _tokens(nodes))


def _tokens(nodes: Iterable[Node]) -> str:
    """Join the nodes' tokens with no spaces, and drop a comma before a closing parenthesis."""
    tokens, end = [], 0
    for node in nodes:
        # The separator of a macro's repetition is no node of its own.
        is_whole = is_literal(node) or node.type.startswith("token_repetition")
        if node.start_byte >= end and (is_whole or not node.child_count):
            tokens.append(text_of(node))
            end = node.end_byte
    return "".join(tokens).replace(",)", ")")


def _with_attributes(item: Node) -> _Span:
    return [item, *attributes_of(item)][-1].start_byte, item.end_byte


def _documented(comment: Node) -> Node | None:
    """Return the item that a line of documentation belongs to, or None for a module's own."""
    node = None if text_of(comment).startswith("//!") else comment
    while node and (is_comment(node) or node.type == "attribute_item"):
        node = node.next_sibling
    return node


def _tests_in_a_macro(tokens: list[Node]) -> Iterator[tuple[str, _Span]]:
    """Yield the tests that a macro such as `proptest!` is given, which are mere tokens to it."""
    start, name = None, ""
    for previous, token in pairwise(tokens):
        if start is None and TEST_ATTRIBUTE.match(text_of(previous) + text_of(token)):
            start = previous.start_byte
        elif start is not None and text_of(previous) == "fn":
            name = text_of(token)
        elif start is not None and name and text_of(token).startswith("{"):
            yield name, (start, token.end_byte)
            start, name = None, ""
