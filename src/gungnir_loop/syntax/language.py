"""What a plugin needs to teach the `tests` check another language.

Types and fields are those of the language's tree-sitter grammar.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import ClassVar, TypeAlias

from tree_sitter import Node

from gungnir_loop.syntax.nodes import field_text, is_comment, parts_of

__all__ = ["Insertion", "Language"]

Insertion: TypeAlias = tuple[int, str]
"""A byte's offset in a file, and the text to put there."""


class Language:
    """Subclass it. The defaults suit a language with braces and semicolons."""

    endings: ClassVar[Sequence[str]]
    functions: ClassVar[Collection[str]]
    """The types of functions. Each has the field `body`."""
    blocks: ClassVar[Collection[str]]
    """The types whose children are statements or declarations, the file's own among them."""
    member_lists: ClassVar[Collection[str]] = ()
    """Those of the blocks in which no statement can be put, such as the body of a class."""
    listings: ClassVar[Collection[str]] = ()
    """The types of statements that only import or export names."""
    calls: ClassVar[Collection[str]] = ("call_expression",)
    cases: ClassVar[Collection[str]] = ()
    """The types that choose by the value of their first part: a `case`, or a table's entry."""
    failure: ClassVar[str]
    """A statement that makes any test fail that reaches it."""

    def grammar(self, path: str) -> object:
        """What `language()` of the grammar's package returns."""
        raise NotImplementedError

    def mark(self, path: str, name: str, file: str) -> str:
        """A statement for `path` that creates `file`, a quoted string, when it first runs.

        `name` is an identifier that is this mark's alone.
        """
        raise NotImplementedError

    def for_marks(self, root: Node, names: Sequence[str]) -> Sequence[Insertion]:
        """What else a file needs to hold those marks."""
        return ()

    def early_return(self, path: str, function: Node) -> str:
        """A statement that leaves the function with nothing done."""
        raise NotImplementedError

    def before(self, statement: Node, code: str) -> Sequence[Insertion]:
        return [(statement.start_byte, f"{code} ")]

    def at_entry(self, function: Node, code: str) -> Sequence[Insertion]:
        body = function.child_by_field_name("body")
        return [(body.start_byte + 1, f" {code} ")] if body else []

    def inert(self, root: Node) -> Callable[[Node], bool]:
        """Tells the nodes of this file that have no effect on the program."""
        return is_comment

    def is_function(self, node: Node) -> bool:
        """One that statements can be put into."""
        return node.type in self.functions and node.child_by_field_name("body") is not None

    def statements(self, block: Node) -> Sequence[Node]:
        return parts_of(block)

    def is_listing(self, statement: Node) -> bool:
        return statement.type in self.listings

    def name_of(self, function: Node) -> str:
        """Empty if it has none."""
        return field_text(function, "name")

    def scope_of(self, node: Node) -> str:
        """What tells the functions in this class or module from those in another."""
        return field_text(node, "name") if node.child_by_field_name("body") else ""

    def is_private(self, function: Node) -> bool:
        """It can be reached only by code of this project that names it."""
        return False

    def callee(self, call: Node) -> str:
        return field_text(call, "function")

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        """Each test with its names, outermost first. `*` stands for a part that is computed."""
        return iter(())

    def asserts(self, node: Node) -> bool:
        """It is an assertion, or a call whose form shows that it may be one."""
        return False
