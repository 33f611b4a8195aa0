"""JavaScript and TypeScript."""

import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from gungnir_loop.syntax.language import Language
from gungnir_loop.syntax.nodes import ancestors, field_text, parts_of, text_of, walk

_TEST = re.compile(r"(?:[xf]?it|x?test|specify)\b(?!\.(?:describe|step))|t\.test$")
_GROUP = re.compile(r"(?:[xf]?describe|suite|context|test\.describe)\b")
_COMPUTED = re.compile(r"\$\{.*?\}|%[sdifjoOp#$]|\$[\w.]+")
_ASSERTION = re.compile(r"(?:\w+\.)?(?:expect|assert)\w*\b|t\.(?!test|skip|todo|mock|diag|end)")


class JavaScript(Language):
    endings = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
    functions = (
        *("function_declaration", "function_expression", "arrow_function", "method_definition"),
        *("generator_function_declaration", "generator_function"),
    )

    def grammar(self, path: str) -> object:
        import tree_sitter_javascript
        import tree_sitter_typescript

        if path.endswith("tsx"):
            return tree_sitter_typescript.language_tsx()
        if path.endswith("ts"):
            return tree_sitter_typescript.language_typescript()
        return tree_sitter_javascript.language()

    def name_of(self, function: Node) -> str:
        holder = function.parent or function
        given = (field_text(holder, field) for field in ("name", "key", "property", "left"))
        is_value = function in map(holder.child_by_field_name, ("value", "right"))
        name = next(filter(None, given), "") if is_value else ""
        return name.rpartition(".")[2] or field_text(function, "name")

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in walk(root):
            if self._is_titled(node, _TEST):
                around = [each for each in ancestors(node) if self._is_titled(each, _GROUP, _TEST)]
                yield [_title(each) for each in (*around[::-1], node)], node

    def asserts(self, node: Node) -> bool:
        if node.type == "member_expression":  # Chai's `expect(x).to.be.true` calls nothing last
            return ".should." in text_of(node) or text_of(node).startswith("expect(")
        if node.type == "call_expression":
            return bool(_ASSERTION.match(self.callee(node))) or ".should." in self.callee(node)
        return node.type == "throw_statement"

    def _is_titled(self, node: Node, *kinds: re.Pattern[str]) -> bool:
        return (
            node.type == "call_expression"
            and any(kind.match(self.callee(node)) for kind in kinds)
            and len(parts_of(node.child_by_field_name("arguments"))) > 1
            and not self.callee(node).endswith(".each")
        )


def _title(call: Node) -> str:
    first = parts_of(call.child_by_field_name("arguments"))[0]
    if "string" not in first.type:
        return "*"
    return _COMPUTED.sub("*", re.sub(r"\\(.)", r"\1", text_of(first)[1:-1]))
