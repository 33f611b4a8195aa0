"""Small questions about a node of any syntax tree."""

from collections.abc import Callable, Iterator

from tree_sitter import Node


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="backslashreplace") if node else ""


def field_text(node: Node, field: str) -> str:
    return text_of(node.child_by_field_name(field))


def walk(root: Node, skip: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """In the order of the text. It does not recurse, since a long sum is a deep tree."""
    pending = [root]
    while pending:
        node = pending.pop()
        if not (skip and skip(node)):
            yield node
            pending.extend(reversed(node.children))


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def lines_of(node: Node) -> tuple[int, int]:
    """The first and the last, from 1."""
    (first, _), (last, column) = node.start_point, node.end_point
    return first + 1, max(first + 1, last + bool(column))


def is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def parts_of(node: Node | None) -> list[Node]:
    """Its children, without punctuation and comments."""
    return [each for each in node.named_children if not each.is_extra] if node else []
