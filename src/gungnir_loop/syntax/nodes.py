"""Helpers for the nodes of any syntax tree."""

from collections.abc import Callable, Iterator

from tree_sitter import Node


def text_of(node: Node | None) -> str:
    """Return the node's source, or the empty string for no node."""
    return (node.text or b"").decode(errors="backslashreplace") if node else ""


def field_text(node: Node, field: str) -> str:
    """Return the source of the node's field, or the empty string if it has none."""
    return text_of(node.child_by_field_name(field))


def walk(root: Node, skip: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Yield the nodes in the order of the text, without the subtrees that `skip` names.

    It does not recurse, since a long sum is a deep tree.
    """
    pending = [root]
    while pending:
        node = pending.pop()
        if not (skip and skip(node)):
            yield node
            pending.extend(reversed(node.children))


def ancestors(node: Node) -> Iterator[Node]:
    """Yield the nodes around this one, the nearest first."""
    parent = node.parent
    while parent:
        yield parent
        parent = parent.parent


def lines_of(node: Node) -> tuple[int, int]:
    """Return the node's first and last line, counted from 1."""
    (first, _), (last, column) = node.start_point, node.end_point
    return first + 1, max(first + 1, last + 1 if column else last)


def is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def parts_of(node: Node | None) -> list[Node]:
    """Return the node's children, without punctuation and comments."""
    return [each for each in node.named_children if not each.is_extra] if node else []
