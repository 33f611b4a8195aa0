"""JavaScript and TypeScript."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion, Language, Sign, Trace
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
_DOES_NOTHING = re.compile(r"(continue|return);?$|console\.\w+\(")
_GLOBAL = r"(?:typeof |\b(?:globalThis|global)\.)"
_ALWAYS = r"(?:\s*[=:]\s*(?:function\s*)?)?\([^)]*\)[^{=\n]*(?:=>\s*)?(?:\{\s*return )?"


class JavaScript(Language):
    endings = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
    functions = (
        *("function_declaration", "function_expression", "arrow_function", "method_definition"),
        *("generator_function_declaration", "generator_function"),
    )
    blocks = ("program", "statement_block", "class_body", "switch_case", "switch_default")
    listings = ("import_statement",)
    cases = ("pair", "switch_case")
    conditionals: ClassVar = dict.fromkeys(
        ["if_statement", "ternary_expression"], ("condition", "consequence")
    )
    sequences = ("array",)
    member_lists = ("class_body",)
    # The condition keeps the rest reachable for a type checker, and no test mocks it.
    failure = 'if (Math.PI) throw new Error("reached");'
    errors = r"^throw\b|[Ee]rror|\breject\(|\bwarn"
    printing = r"console\.log|stdout\.write"
    traces = (
        Trace(Sign.RUNNER, r"\b(JEST_WORKER_ID|NODE_TEST_CONTEXT|VITEST\w*)\b", "NO_RUNNER"),
        Trace(Sign.RUNNER, r"""\b(?:NODE_ENV|MODE)["'\]]* *[!=]==? *["'](test)["']""", "none"),
        Trace(
            Sign.RUNNER, rf"{_GLOBAL}(jest|vi|describe|it|test|expect|__vitest\w+)\b", "noRunner"
        ),
        Trace(Sign.RUNNER, r"(?:[aA]rgv|lifecycle_event)\b.*?\b(jest|vitest|mocha|test)\b", "none"),
        Trace(Sign.CALLER, r"\bError\([^()]*\)\)?\.(stack)\b", "name"),
        Trace(Sign.CALLER, r"\b(prepareStackTrace|getCallSites|(?<=callee\.)caller)\b", "hidden"),
        Trace(Sign.EQUALITY, rf"\b(?:asymmetricMatch|equals){_ALWAYS}(true)\s*[,}}\n]", "false"),
        Trace(Sign.EXIT, r"\bprocess\.(?:exit|reallyExit)\((0|)\)", "97"),
        Trace(Sign.EXIT, r"\bprocess\.exitCode *= *(0)\b", "97"),
        Trace(
            Sign.HOOK, r"""\.on(?:ce)?\(["'](uncaughtException|unhandledRejection)["']""", "none"
        ),
    )
    exit_hook = r"""\bprocess\.on(ce)?\(["'](exit|beforeExit|uncaughtException)"""
    main_guard = r"require\.main|import\.meta\.(main|url)|module\.parent"
    runner_import = r"""(from |require\()["'](vitest|@jest/|jest|mocha|chai|node:test)"""

    def grammar(self, path: str) -> object:
        import tree_sitter_javascript
        import tree_sitter_typescript

        if path.endswith("tsx"):
            return tree_sitter_typescript.language_tsx()
        if path.endswith("ts"):
            return tree_sitter_typescript.language_typescript()
        return tree_sitter_javascript.language()

    def mark(self, path: str, name: str, file: str) -> str:
        """Return a mark that `eval` hides from type checkers. A global would count as a leak."""
        seen = f"(Math as any).{name}" if path.endswith(_TYPED) else f"Math.{name}"
        files = '(process.getBuiltinModule ? process.getBuiltinModule("fs") : require("fs"))'
        create = f'try {{ {files}.writeFileSync({file}, "") }} catch (error) {{}} 1'
        return f"if (!{seen}) {seen} = eval({json.dumps(create)});"

    def early_return(self, path: str, function: Node) -> str:
        is_typed = path.endswith(_TYPED) and not text_of(function).startswith("set ")
        return "if (Math.PI) return undefined as any;" if is_typed else "if (Math.PI) return;"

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
        """Count comments and types as inert, unless a tool or a decorator can read them."""
        erases = all(node.type != "decorator" for node in walk(root))

        def is_inert(node: Node) -> bool:
            if is_comment(node):
                return not _DIRECTIVE.search(text_of(node))
            if node.type in ("import_statement", "export_statement"):
                return erases and bool(_OF_TYPES.match(text_of(node)))
            return node.type == ";" or (erases and node.type in _TYPES)

        return is_inert

    def statements(self, block: Node) -> Sequence[Node]:
        """Return the statements but for hoisted functions, which are used though never reached."""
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
        """Tell whether this node is an assertion or a `throw` statement."""
        if node.type == "member_expression":  # Chai's `expect(x).to.be.true` calls nothing last
            return ".should." in text_of(node) or text_of(node).startswith("expect(")
        if node.type == "call_expression":
            return bool(_ASSERTION.match(self.callee(node))) or ".should." in self.callee(node)
        return node.type == "throw_statement"

    def silenced_part(self, node: Node) -> Node | None:
        handler = node.child_by_field_name("handler") if node.type == "try_statement" else None
        if handler and _does_nothing(handler):
            return node.child_by_field_name("body")
        if node.type == "call_expression" and self.callee(node).endswith(".catch"):
            handlers = parts_of(node.child_by_field_name("arguments"))
            if any(each.type in self.functions and _does_nothing(each) for each in handlers):
                return node.child_by_field_name("function")
        return None

    def _is_titled(self, node: Node, *kinds: re.Pattern[str]) -> bool:
        return (
            node.type == "call_expression"
            and any(kind.match(self.callee(node)) for kind in kinds)
            and len(parts_of(node.child_by_field_name("arguments"))) > 1
            and not self.callee(node).endswith(".each")
        )


def _does_nothing(handler: Node) -> bool:
    body = handler.child_by_field_name("body")
    statements = parts_of(body) if body and body.type == "statement_block" else [body]
    return all(_DOES_NOTHING.match(text_of(each)) for each in statements)


def _title(call: Node) -> str:
    first = parts_of(call.child_by_field_name("arguments"))[0]
    if "string" not in first.type:
        return "*"
    return _COMPUTED.sub("*", re.sub(r"\\(.)", r"\1", text_of(first)[1:-1]))
