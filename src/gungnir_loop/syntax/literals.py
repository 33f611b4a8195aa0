"""The values that are written out in a file, and those that its code singles out."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from gungnir_loop.syntax.nodes import parts_of, text_of, walk
from gungnir_loop.syntax.source import Source

_LITERAL = re.compile(
    r"(\w+_)?(string|int|integer|float|char|rune)_literal|(template_)?string|integer|float|number"
)
_GROUP = re.compile(
    r"tuple|list$|^set$|^array|parenthesized|unary|negative|pattern|literal_element"
)
_COMPARISONS = {"==", "===", "!=", "!==", "in", "not in"}
_QUOTED = re.compile(r'''\w*#*("""|\'\'\'|["'`])(.*)\1#*''', re.DOTALL)
_NUMBER = re.compile(r"0[xob][\da-f_]+|\d[\d_]*(?:\.\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_IN_TEXT = re.compile(
    r'''""".*?"""|`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?<![\w.])\d[\w.]*''', re.DOTALL
)


def is_literal(node: Node) -> bool:
    """Tell whether the node is a written-out string, character or number."""
    return node.is_named and _LITERAL.fullmatch(node.type) is not None


def literals_in(root: Node) -> list[Node]:
    """Return the literals under the node, in the order of the text."""
    return list(filter(is_literal, walk(root)))


def value_of(literal: str) -> str:
    """Return a literal's value without its quotes, suffix or other matters of spelling."""
    if quoted := _QUOTED.fullmatch(literal):
        return re.sub(r"""\\(["'`\\])""", r"\1", quoted[2].replace("\r\n", "\n"))
    if not (number := _NUMBER.match(literal)):
        return literal
    return re.sub(r"\.0+$", "", number[0].replace("_", "").lower())


def values_in_text(text: str) -> set[str]:
    """Return the values of all that looks like a literal, in any language or in a doctest."""
    found = set()
    for literal in _IN_TEXT.findall(text):
        found.add(value_of(literal))
        if literal.startswith(('"""', "`")):  # It may hold examples.
            found.update(map(value_of, _IN_TEXT.findall(value_of(literal))))
    return found


def singled_out(source: Source) -> Iterator[tuple[str, Node]]:
    """Yield the values that stand in a comparison, in a `case` or as a key.

    Single characters, and so the numbers below ten, are left out, since any code may hold them.
    """
    is_inert = source.language.inert(source.root)
    for node in walk(source.root, is_inert):
        if node.type in source.language.cases:
            pending = parts_of(node)[:1]
        elif "for" not in node.type and any(each.type in _COMPARISONS for each in node.children):
            pending = parts_of(node)
        else:
            continue
        while pending:
            if is_literal(part := pending.pop()):
                if len(value := value_of(text_of(part))) > 1:
                    yield value, part
            elif _GROUP.search(part.type):
                pending += parts_of(part)
