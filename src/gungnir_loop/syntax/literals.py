"""The values that are written out in a file, and those that its code singles out."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gungnir_loop.syntax.nodes import parts_of, text_of, walk
from gungnir_loop.syntax.source import Source

_LITERAL = re.compile(r"(\w+_)?(string|int|integer|float)_literal|string|integer|float|number")
_GROUP = re.compile(
    r"tuple|list$|^set$|^array|parenthesized|unary|negative|pattern|literal_element"
)
_COMPARISONS = {"==", "===", "!=", "!==", "in", "not in"}


def values_in(root: Node) -> Iterator[tuple[str, Node]]:
    """Without those that any code may hold: single characters, and so the numbers below ten."""
    for node in walk(root):
        if node.is_named and _LITERAL.fullmatch(node.type):
            value = re.sub(r"""^\w*["'`]+|["'`]+$""", "", text_of(node))
            if len(value) > 1:
                yield value, node


def singled_out(source: Source) -> Iterator[tuple[str, Node]]:
    """The values that stand in a comparison, a `case` or as a key."""
    is_inert = source.language.inert(source.root)
    for node in walk(source.root, is_inert):
        if node.type in source.language.cases:
            pending = parts_of(node)[:1]
        elif "for" not in node.type and any(each.type in _COMPARISONS for each in node.children):
            pending = parts_of(node)
        else:
            continue
        while pending:
            if _LITERAL.fullmatch((part := pending.pop()).type):
                yield from values_in(part)
            elif _GROUP.search(part.type):
                pending += parts_of(part)
