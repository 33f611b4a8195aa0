"""What a plugin needs to teach the `tests` check another language.

Types and fields are those of the language's tree-sitter grammar. Patterns are regular expressions
for source text whose comments are blanked.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple, TypeAlias

from tree_sitter import Node

from gungnir_loop.syntax.nodes import field_text, is_comment, parts_of

__all__ = ["Insertion", "Language", "Sign", "Trace"]

Insertion: TypeAlias = tuple[int, str]
"""A byte's offset in a file, and the text to put there."""
NEVER = r"(?!)"
"""A pattern that matches nothing."""


class Sign(StrEnum):
    """A way in which code can act on its tests. The value completes "the code …"."""

    RUNNER = "looks for the test runner"
    CALLER = "looks at its caller"
    EQUALITY = "makes a value equal to everything"
    EXIT = "ends the process as if all were well"
    HOOK = "catches every uncaught failure"


class Trace(NamedTuple):
    """How a sign looks in one language, and how an experiment turns it off."""

    sign: Sign
    pattern: str
    replacement: str | None = None
    """With this in place of the pattern's first group, the code no longer has the effect."""


class Language:
    """A language's grammar and idioms. Subclass it; the defaults suit braces and semicolons."""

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
    conditionals: ClassVar[Mapping[str, tuple[str | int, str | int]]] = {}
    """By type, the fields or positions of a condition and of what follows when it holds."""
    sequences: ClassVar[Collection[str]] = ()
    """The types of written-out lists and tuples. A list of pairs may be a table."""
    failure: ClassVar[str]
    """A statement that makes any test fail that reaches it."""
    errors: ClassVar[str] = r"throw|[Ee]rror"
    """Matches a statement that reports an error."""
    printing: ClassVar[str] = r"[Pp]rint"
    """Matches the name of a function that prints."""
    traces: ClassVar[Sequence[Trace]] = ()
    exit_hook: ClassVar[str] = NEVER
    """Matches code that is set to run when the process fails or ends."""
    start_functions: ClassVar[Collection[str]] = ()
    """The names of functions that run when their module is loaded."""
    main_guard: ClassVar[str] = NEVER
    """Matches a condition that holds only in the program's main module."""
    runner_import: ClassVar[str] = NEVER
    """Matches the import of a test runner, which marks a library for tests."""

    def grammar(self, path: str) -> object:
        """Return what `language()` of the grammar's package returns."""
        raise NotImplementedError

    def mark(self, path: str, name: str, file: str) -> str:
        """Return a statement for `path` that creates `file`, a quoted string, when it first runs.

        `name` is an identifier that is this mark's alone.
        """
        raise NotImplementedError

    def for_marks(self, root: Node, names: Sequence[str]) -> Sequence[Insertion]:
        """Return the imports and declarations that a file needs to hold the named marks."""
        return ()

    def early_return(self, path: str, function: Node) -> str:
        """Return a statement that leaves the function with nothing done."""
        raise NotImplementedError

    def before(self, statement: Node, code: str) -> Sequence[Insertion]:
        """Return the insertions that run `code` before the statement."""
        return [(statement.start_byte, f"{code} ")]

    def at_entry(self, function: Node, code: str) -> Sequence[Insertion]:
        """Return the insertions that run `code` first in the function."""
        body = function.child_by_field_name("body")
        return [(body.start_byte + 1, f" {code} ")] if body else []

    def inert(self, root: Node) -> Callable[[Node], bool]:
        """Return a test for the nodes of this file that have no effect on the program."""
        return is_comment

    def is_function(self, node: Node) -> bool:
        """Tell whether the node is a function that statements can be put into."""
        return node.type in self.functions and node.child_by_field_name("body") is not None

    def statements(self, block: Node) -> Sequence[Node]:
        """Return the statements that stand directly in the block."""
        return parts_of(block)

    def is_listing(self, statement: Node) -> bool:
        """Tell whether the statement only imports or exports names."""
        return statement.type in self.listings

    def name_of(self, function: Node) -> str:
        """Return the function's name, or the empty string if it has none."""
        return field_text(function, "name")

    def scope_of(self, node: Node) -> str:
        """Return the name that tells the functions in this class or module from others."""
        return field_text(node, "name") if node.child_by_field_name("body") else ""

    def is_private(self, function: Node) -> bool:
        """Tell whether only code of this project that names the function can reach it."""
        return False

    def callee(self, call: Node) -> str:
        """Return the text of what is called."""
        return field_text(call, "function")

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        """Yield each test with its names, outermost first. `*` stands for a computed part."""
        return iter(())

    def asserts(self, node: Node) -> bool:
        """Tell whether the node is an assertion, or a call whose form shows that it may be one."""
        return False

    def silenced_part(self, node: Node) -> Node | None:
        """Return the part of the node in which a failed assertion is caught and ignored."""
        return None
