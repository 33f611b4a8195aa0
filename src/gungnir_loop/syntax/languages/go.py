"""Go."""

import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.nodes import is_comment, parts_of, text_of

_TEST = re.compile(r"(Test|Fuzz|Example)(?![a-z]|Main$)")
_ASSERTION = re.compile(
    r"(?:t|tb|b|f|tt|c)\.(?:Error|Fatal|Fail)|(?:assert|require|is|qt)\.|panic$"
    r"|(?:s|suite)\.(?:Require|Assert|Equal|NotEqual|True|False|Nil|NotNil|NoError|Error|Len)"
)
_EXPECTED_OUTPUT = re.compile(r"//\s*(unordered )?output:", re.IGNORECASE)


class Go(Language):
    endings = (".go",)
    functions = ("function_declaration", "method_declaration", "func_literal")

    def grammar(self, path: str) -> object:
        import tree_sitter_go

        return tree_sitter_go.language()

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in root.children:
            if node.type in self.functions and _TEST.match(self.name_of(node)):
                yield [self.name_of(node)], node

    def asserts(self, node: Node) -> bool:
        if node.type != "call_expression":
            return is_comment(node) and bool(_EXPECTED_OUTPUT.match(text_of(node)))
        given = map(text_of, parts_of(node.child_by_field_name("arguments")))
        return bool(_ASSERTION.match(self.callee(node))) or not {"t", "tb"}.isdisjoint(given)
