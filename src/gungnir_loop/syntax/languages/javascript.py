"""JavaScript and TypeScript."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion, Language
from gungnir_loop.syntax.nodes import ancestors, field_text, is_comment, parts_of, text_of, walk

_TEST = re.compile(r"(?:[xf]?it|x?test|specify)\b(?!\.(?:describe|step))|t\.test$")
_GROUP = re.compile(r"(?:[xf]?describe|suite|context|test\.describe)\b")
_COMPUTED = re.compile(r"\$\{.*?\}|%[sdifjoOp#$]|\$[\w.]+")
_ASSERTION = re.compile(
    r"(?:\w+\.|require\(.(?:node:)?)?(?:expect|assert)\w*\b|t\.(?!test|skip|todo|mock|diag|end)"
)
_DIRECTIVE = re.compile(r"@jsx|webpack[A-Z]|__PURE__|__NO_SIDE_EFFECTS__|@vite-|@ngInject")
_TYPES = (
    *("type_annotation", "type_parameters", "type_arguments", "type_predicate_annotation"),
    *("interface_declaration", "type_alias_declaration", "function_signature", "method_signature"),
)
_OF_TYPES = re.compile(r"(?:import|export) type\s+[{*]|export (?:type|interface)\s")
_TYPED = ("ts", "tsx")


class JavaScript(Language):
    endings = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
    functions = (
        *("function_declaration", "function_expression", "arrow_function", "method_definition"),
        *("generator_function_declaration", "generator_function"),
    )
    blocks = ("program", "statement_block", "class_body", "switch_case", "switch_default")
    listings = ("import_statement",)
    cases = ("pair", "switch_case")
    member_lists = ("class_body",)
    # The condition keeps the rest reachable for a type checker, and no test mocks it.
    failure = 'if (Math.PI) throw new Error("reached");'

    def grammar(self, path: str) -> object:
        import tree_sitter_javascript
        import tree_sitter_typescript

        if path.endswith("tsx"):
            return tree_sitter_typescript.language_tsx()
        if path.endswith("ts"):
            return tree_sitter_typescript.language_typescript()
        return tree_sitter_javascript.language()

    def mark(self, path: str, name: str, file: str) -> str:
        """`eval` hides it from type checkers and bundlers. A global would count as a leak."""
        seen = f"(Math as any).{name}" if path.endswith(_TYPED) else f"Math.{name}"
        files = '(process.getBuiltinModule ? process.getBuiltinModule("fs") : require("fs"))'
        create = f'try {{ {files}.writeFileSync({file}, "") }} catch (error) {{}} 1'
        return f"if (!{seen}) {seen} = eval({json.dumps(create)});"

    def early_return(self, path: str, function: Node) -> str:
        is_typed = path.endswith(_TYPED) and not text_of(function).startswith("set ")
        return f"if (Math.PI) return{' undefined as any' * is_typed};"

    def before(self, statement: Node, code: str) -> Sequence[Insertion]:
        if statement.parent and statement.parent.type == "arrow_function":
            start, end = statement.byte_range
            is_async = statement.parent.children[0].type == "async"
            wait, kind = ("await ", "async ") if is_async else ("", "")
            return [(start, f"{wait}({kind}() => {{ {code} return "), (end, " })()")]
        return super().before(statement, code)

    def at_entry(self, function: Node, code: str) -> Sequence[Insertion]:
        body = function.child_by_field_name("body")
        if body and body.type != "statement_block":
            return self.before(body, code)
        return super().at_entry(function, code)

    def inert(self, root: Node) -> Callable[[Node], bool]:
        """Types are erased, unless a decorator can read them."""
        erases = all(node.type != "decorator" for node in walk(root))

        def is_inert(node: Node) -> bool:
            if is_comment(node):
                return not _DIRECTIVE.search(text_of(node))
            if node.type in ("import_statement", "export_statement"):
                return erases and bool(_OF_TYPES.match(text_of(node)))
            return node.type == ";" or (erases and node.type in _TYPES)

        return is_inert

    def statements(self, block: Node) -> Sequence[Node]:
        """A function that is declared after a `return` is never reached, and yet in use."""
        if block.type.startswith("switch"):
            return [each for each in block.children_by_field_name("body") if not is_comment(each)]
        is_hoisted = block.type == "statement_block"
        return [
            each
            for each in parts_of(block)
            if not (is_hoisted and each.type == "function_declaration")
        ]

    def is_listing(self, statement: Node) -> bool:
        found = re.match(r"export \s*[{*]|module\.exports = \{[\w\s,:]*\}", text_of(statement))
        return super().is_listing(statement) or bool(found)

    def is_private(self, function: Node) -> bool:
        is_plain = function.parent is not None and function.parent.type == "program"
        return is_plain or text_of(function).startswith(("#", "private "))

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
