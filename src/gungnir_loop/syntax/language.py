"""What must be known of a language. Types and fields are those of its tree-sitter grammar."""

from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar

from tree_sitter import Node

from gungnir_loop.syntax.nodes import field_text


class Language:
    endings: ClassVar[Sequence[str]]
    functions: ClassVar[Collection[str]]
    """The types of functions. Each has the field `body`."""
    calls: ClassVar[Collection[str]] = ("call_expression",)

    def grammar(self, path: str) -> object:
        """What `language()` of the grammar's package returns."""
        raise NotImplementedError

    def name_of(self, function: Node) -> str:
        """Empty if it has none."""
        return field_text(function, "name")

    def callee(self, call: Node) -> str:
        return field_text(call, "function")

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        """Each test with its names, outermost first. `*` stands for a part that is computed."""
        return iter(())

    def asserts(self, node: Node) -> bool:
        """It is an assertion, or a call whose form shows that it may be one."""
        return False
