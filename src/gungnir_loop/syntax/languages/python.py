"""Python."""

import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.nodes import ancestors, field_text, text_of, walk

_ASSERTING_CALL = re.compile(r"(^|\.)(raises\w*|warns|deprecated_call|fail\w*|RaisesGroup)$")


class Python(Language):
    endings = (".py",)
    functions = ("function_definition",)
    calls = ("call",)

    def grammar(self, path: str) -> object:
        import tree_sitter_python

        return tree_sitter_python.language()

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in walk(root):
            if node.type in self.functions and self.name_of(node).startswith("test"):
                around = [each for each in ancestors(node) if each.child_by_field_name("name")]
                if all(each.type == "class_definition" for each in around):
                    yield [field_text(each, "name") for each in (*around[::-1], node)], node

    def asserts(self, node: Node) -> bool:
        if node.type == "call":
            return _ASSERTING_CALL.search(self.callee(node)) is not None
        return node.type == "assert_statement" or (
            node.type == "raise_statement" and "Assertion" in text_of(node)
        )
