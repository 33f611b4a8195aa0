"""Rust."""

import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.nodes import ancestors, field_text, is_comment, text_of, walk

_TEST = re.compile(r"#\[(?:\w+::)*\w*test\w*\b")
_ASSERTION = re.compile(r"assert|(?:^|::)(?:panic|unreachable)$|\.(?:unwrap|expect)(?:_err)?$")


class Rust(Language):
    endings = (".rs",)
    functions = ("function_item", "closure_expression")
    calls = ("call_expression", "macro_invocation")

    def grammar(self, path: str) -> object:
        import tree_sitter_rust

        return tree_sitter_rust.language()

    def callee(self, call: Node) -> str:
        return field_text(call, "function") or field_text(call, "macro")

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in walk(root):
            if node.type == "function_item" and _TEST.search(_attributes(node)):
                around = [each for each in ancestors(node) if each.type == "mod_item"]
                yield [field_text(each, "name") for each in (*around[::-1], node)], node

    def asserts(self, node: Node) -> bool:
        if node.type in self.calls:
            return _ASSERTION.search(self.callee(node)) is not None
        return node.type == "try_expression" or (
            node.type == "function_item" and "should_panic" in _attributes(node)
        )


def _attributes(item: Node) -> str:
    found, node = "", item.prev_sibling
    while node and (node.type == "attribute_item" or is_comment(node)):
        found, node = found + text_of(node) * (not is_comment(node)), node.prev_sibling
    return found
