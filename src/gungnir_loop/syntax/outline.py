"""A source file as statements and functions, without its comments and layout."""

import functools
import re
from collections.abc import Callable
from typing import TypeAlias

import attrs
from tree_sitter import Node

from gungnir_loop.syntax.nodes import text_of
from gungnir_loop.syntax.source import REMEMBERED_FILES, Source

Token: TypeAlias = tuple[int, str]
"""Its depth in the tree, and its text or, if it has children, its type."""
_TAKES_ANY_NUMBER = re.compile(r"argument|parameter|^(list|dictionary|object|array|literal_value)$")
_SINGLE_QUOTED = re.compile(r"""\w*('|''')[^'"]*\1""")


@attrs.frozen(eq=False)
class Function:
    """An outermost function. The functions within it count as its statements."""

    node: Node
    scope: tuple[str, ...]
    name: str

    @property
    def key(self) -> tuple[str, ...]:
        return *self.scope, self.name


@attrs.frozen(eq=False)
class Statement:
    node: Node
    scope: tuple[str, ...]
    function: Function | None
    tokens: list[Token] = attrs.field(factory=list)
    """Without those of the statements within it."""
    words: set[str] = attrs.field(factory=set)
    """The identifiers among them."""

    @property
    def shape(self) -> tuple[object, ...]:
        return self.scope, *self.tokens


@attrs.frozen
class Outline:
    tokens: list[Token] = attrs.field(factory=list)
    statements: list[Statement] = attrs.field(factory=list)
    functions: list[Function] = attrs.field(factory=list)


@functools.lru_cache(REMEMBERED_FILES)
def outline_of(source: Source) -> Outline:
    """List the file's tokens, statements and outermost functions."""
    language, outline = source.language, Outline()
    is_inert = language.inert(source.root)
    pending: list[tuple[Node, int, Statement, tuple[str, ...], Function | None, bool]]
    pending = [(source.root, 0, Statement(source.root, (), None), (), None, False)]
    while pending:
        node, depth, statement, scope, function, is_statement = pending.pop()
        if is_statement:
            outline.statements.append(statement := Statement(node, scope, function))
        is_text = "string" in node.type and node.type != "concatenated_string"
        is_text = is_text or node.type.startswith("token_repetition")  # its separator is no node
        is_leaf = is_text or not (node.child_count or node.type in language.blocks)
        outline.tokens.append(token := (depth, _normalised(node) if is_leaf else node.type))
        if node.type not in language.blocks:
            statement.tokens.append(token)
        if is_leaf:
            if node.type.endswith("identifier"):
                statement.words.add(token[1])
            continue
        own = set(language.statements(node)) if node.type in language.blocks else set()
        if function is None and node.is_named:
            scope += (inner,) if (inner := language.scope_of(node)) else ()
            if language.is_function(node):
                name = language.name_of(node)
                function = Function(node, tuple(each for each in scope if each != name), name)
                outline.functions.append(function)
                body, depth = node.child_by_field_name("body"), 1000
                own = {body} if body and body.type not in language.blocks else own
        for child in reversed(_significant_children(node, is_inert)):
            pending.append((child, depth + 1, statement, scope, function, child in own))
    return outline


def _significant_children(node: Node, is_inert: Callable[[Node], bool]) -> list[Node]:
    """Return the children but for inert ones and a last comma that makes no tuple or hole."""
    children = [each for each in node.children if not is_inert(each)]
    types = [each.type for each in children]
    if len(types) > 3 and types[-2] == "," != types[-3] and types[-1] in (")", "]", "}"):
        has_several = "," in types[:-2] and node.type != "token_tree"
        if has_several or _TAKES_ANY_NUMBER.search(node.type):
            del children[-2]
    return children


def _normalised(leaf: Node) -> str:
    """Return the leaf's text with one kind of line end and of quote."""
    text = text_of(leaf).replace("\r\n", "\n")
    is_string = leaf.type == "string" and _SINGLE_QUOTED.fullmatch(text)
    return text.replace("'", '"') if is_string else text
