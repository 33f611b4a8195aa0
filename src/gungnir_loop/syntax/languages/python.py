"""Python."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion, Language, Sign, Trace
from gungnir_loop.syntax.nodes import ancestors, field_text, is_comment, parts_of, text_of, walk

_ASSERTING_CALL = re.compile(r"(^|\.)(raises\w*|warns|deprecated_call|fail\w*|RaisesGroup)$")
_READS_DOCSTRINGS = re.compile(rb"__doc__|\bgetdoc\(|\b(?:import|from) ply\b")
_FIXTURE = re.compile(r"@(\w+\.)*fixture\b")
_OVERLOAD = re.compile(r"@(\w+\.)*overload")
_DIRECTIVE = re.compile(r"#!|#.*coding[:=]")
_ABOUT_THE_PACKAGE = re.compile(r"""__(version|author|copyright)__ *= *(["'])[^"']*\2""")
_RUNNER = r"""["'](_?pytest|unittest|doctest|nose2?|py\.test)[\w.]*["']"""
_CATCHES_ASSERTIONS = re.compile(r"except\s*:|\b(AssertionError|(Base)?Exception)\b")
_DOES_NOTHING = re.compile(r"(pass|continue|return|\.\.\.)$|(print|log\w*\.\w+|warnings\.warn)\(")


class Python(Language):
    endings = (".py",)
    functions = ("function_definition",)
    blocks = ("module", "block")
    listings = ("import_statement", "import_from_statement", "future_import_statement")
    calls = ("call",)
    cases = ("pair", "case_clause")
    conditionals: ClassVar = {
        "if_statement": ("condition", "consequence"),
        "elif_clause": ("condition", "consequence"),
        "conditional_expression": (1, 0),
    }
    sequences = ("list", "tuple")
    failure = 'raise BaseException("reached")'
    errors = r"^raise\b|[Ee]rror|Exception|\bwarn"
    traces = (
        Trace(Sign.RUNNER, r"""["'](PYTEST_)(CURRENT_TEST|VERSION|XDIST_\w+)["']""", "NO_"),
        Trace(Sign.RUNNER, rf"{_RUNNER}(?=.*\b(?:modules|argv)\b)", "no_runner"),
        Trace(Sign.RUNNER, rf"\b(?:modules|argv)\b.*?{_RUNNER}", "no_runner"),
        Trace(Sign.RUNNER, r"""["'](test)_?["'](?: not)? in .*\bargv\b""", "no_runner"),
        Trace(Sign.CALLER, r"\b(_getframe|currentframe|extract_stack|format_stack)\(", "hidden"),
        Trace(Sign.CALLER, r"\binspect\.(stack)\(", "hidden"),
        Trace(Sign.EQUALITY, r"\bdef __eq__\([^)]*\)[^:\n]*:\s+return (True)\s*\n", "False"),
        Trace(Sign.EQUALITY, r"""\b__eq__["']? *[=:] *lambda[^:\n]*: *(True)\b""", "False"),
        Trace(Sign.EQUALITY, r"\breturn ((?:unittest\.)?(?:mock\.)?ANY)\s*\n", "object()"),
        Trace(Sign.EXIT, r"(?:\bsys\.exit|\b_exit|(?<![\w.])(?:exit|quit))\((0|None|)\)", "97"),
        Trace(Sign.EXIT, r"\braise SystemExit(\((?:0|None|)\)|(?![(\w]))", "(97)"),
    )
    exit_hook = r"excepthook *=|\batexit\.register\b"
    main_guard = r"\b__name__\b"
    runner_import = r"(?m)^(import|from) (_?pytest|unittest)\b"

    def grammar(self, path: str) -> object:
        import tree_sitter_python

        return tree_sitter_python.language()

    def mark(self, path: str, name: str, file: str) -> str:
        """Return a mark that uses only modules which tests do not patch."""
        seen = '__import__("sys").__dict__'
        create = f'__import__("_io").FileIO({file}, "w").close()'
        return f'"{name}" in {seen} or {seen}.update({name}={create})'

    def early_return(self, path: str, function: Node) -> str:
        return "return"

    def before(self, statement: Node, code: str) -> Sequence[Insertion]:
        if statement.type == "decorated_definition" or any(
            each.type == "block" for each in statement.children
        ):
            module = [*ancestors(statement)][-1]
            end = statement.start_byte - module.start_byte
            indent = (module.text or b"")[end - statement.start_point[1] : end].decode()
            return [(statement.start_byte, f"{code}\n{indent}")]
        return [(statement.start_byte, f"{code}; ")]

    def at_entry(self, function: Node, code: str) -> Sequence[Insertion]:
        statements = parts_of(function.child_by_field_name("body"))
        for statement in statements:
            if not _is_docstring(statement):
                return self.before(statement, code)
        return [(last.end_byte, f"; {code}") for last in statements[-1:]]

    def inert(self, root: Node) -> Callable[[Node], bool]:
        reads_docstrings = _READS_DOCSTRINGS.search(root.text or b"") is not None

        def is_inert(node: Node) -> bool:
            if node.type == "expression_statement":
                if _is_docstring(node):
                    return not reads_docstrings
                return not node.start_point[1] and bool(_ABOUT_THE_PACKAGE.fullmatch(text_of(node)))
            if node.type == "decorated_definition":  # An overload is a type, and never runs.
                return _OVERLOAD.fullmatch(text_of(node.children[0]).strip()) is not None
            if is_comment(node):
                return node.start_point[0] > 1 or not _DIRECTIVE.match(text_of(node))
            return node.type in ("line_continuation", ";")

        return is_inert

    def statements(self, block: Node) -> Sequence[Node]:
        return [each for each in parts_of(block) if each.type != "case_clause"]

    def is_listing(self, statement: Node) -> bool:
        return super().is_listing(statement) or text_of(statement).startswith("__all__")

    def is_private(self, function: Node) -> bool:
        """Go by the name, unless a decorator may register it or a base class may call it."""
        return bool(re.fullmatch(r"_\w*[^_]", self.name_of(function))) and not any(
            each.type == "decorated_definition" or each.child_by_field_name("superclasses")
            for each in ancestors(function)
        )

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in walk(root):
            if node.type in self.functions and self.name_of(node).startswith("test"):
                around = [each for each in ancestors(node) if each.child_by_field_name("name")]
                decorators = parts_of(node.parent)[:-1] if _is_decorated(node) else ()
                is_fixture = any(_FIXTURE.match(text_of(each)) for each in decorators)
                if not is_fixture and all(each.type == "class_definition" for each in around):
                    yield [field_text(each, "name") for each in (*around[::-1], node)], node

    def asserts(self, node: Node) -> bool:
        if node.type == "call":
            return _ASSERTING_CALL.search(self.callee(node)) is not None
        return node.type == "assert_statement" or (
            node.type == "raise_statement" and "Assertion" in text_of(node)
        )

    def silenced_part(self, node: Node) -> Node | None:
        if node.type == "with_statement":
            head = text_of(parts_of(node)[0])
            is_silent = "suppress(" in head and bool(_CATCHES_ASSERTIONS.search(head))
        else:
            handlers = parts_of(node) if node.type == "try_statement" else []
            is_silent = any(map(_ignores_assertions, handlers))
        return node.child_by_field_name("body") if is_silent else None


def _ignores_assertions(clause: Node) -> bool:
    head = text_of(clause).partition("\n")[0]
    if clause.type != "except_clause" or not _CATCHES_ASSERTIONS.search(head):
        return False
    return all(_DOES_NOTHING.match(text_of(each)) for each in parts_of(parts_of(clause)[-1]))


def _is_decorated(function: Node) -> bool:
    return function.parent is not None and function.parent.type == "decorated_definition"


def _is_docstring(statement: Node) -> bool:
    if statement.type != "expression_statement" or statement.child_count != 1:
        return False
    string = statement.children[0]
    return string.type == "string" and all(each.type != "interpolation" for each in string.children)
