"""Go."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion, Language, Sign, Trace
from gungnir_loop.syntax.nodes import field_text, is_comment, parts_of, text_of, walk

_TEST = re.compile(r"(Test|Fuzz|Example)(?![a-z]|Main$)")
_ASSERTION = re.compile(
    r"(?:t|tb|b|f|tt|c)\.(?:Error|Fatal|Fail)|(?:assert|require|is|qt)\.|panic$"
    r"|(?:s|suite)\.(?:Require|Assert|Equal|NotEqual|True|False|Nil|NotNil|NoError|Error|Len)"
)
_EXPECTED_OUTPUT = re.compile(r"//\s*(unordered )?output:", re.IGNORECASE)
_DIRECTIVE = re.compile(r"//(go:|export |line | *\+build )")


class Go(Language):
    endings = (".go",)
    functions = ("function_declaration", "method_declaration", "func_literal")
    blocks = ("source_file", "block", "statement_list")
    listings = ("package_clause", "import_declaration")
    cases = ("expression_case", "keyed_element")
    conditionals: ClassVar = {"if_statement": ("condition", "consequence")}
    sequences = ("literal_value",)
    failure = 'if true { panic("reached") };'
    errors = r"\bpanic\(|\berrors\.|Error|\b[Ee]rr"
    traces = (
        Trace(Sign.RUNNER, r"\b()testing\.Testing\(\)", "false && "),
        Trace(Sign.RUNNER, r'\bLookup\("(test)\.', "none"),
        Trace(Sign.RUNNER, r'(?:os\.Args|Executable\().*?"[-./_]*(test)\b', "none"),
        Trace(Sign.CALLER, r"\bruntime\.Callers?\(()", "999 + "),
        Trace(Sign.CALLER, r"(?i:debug|runtime)\.Stack\("),
        Trace(Sign.EQUALITY, r"\) (?:Equals?|Is)\([^)]*\) bool \{\s*return (true)\s*\}", "false"),
        Trace(Sign.EXIT, r"\.Exit\((0)\)", "97"),
    )
    exit_hook = r"\brecover\(\)[^}]*\.Exit\(0\)"
    start_functions = ("init",)
    runner_import = r'(?m)^(import|\s)\s*"testing"'

    def grammar(self, path: str) -> object:
        import tree_sitter_go

        return tree_sitter_go.language()

    def mark(self, path: str, name: str, file: str) -> str:
        return f"{name}.Do(func() {{ gungnirOS.Mkdir({file}, 0700) }});"

    def for_marks(self, root: Node, names: Sequence[str]) -> Sequence[Insertion]:
        imports = '; import gungnirOS "os"; import gungnirSync "sync"'
        variables = f"\nvar {', '.join(names)} gungnirSync.Once\n"
        return [(parts_of(root)[0].end_byte, imports), (root.end_byte, variables)]

    def early_return(self, path: str, function: Node) -> str:
        result = function.child_by_field_name("result")
        types = [text_of(result)] if result else []
        if result and result.type == "parameter_list":
            unnamed = (each for each in parts_of(result) if not field_text(each, "name"))
            types = [field_text(each, "type") for each in unnamed]
        return f"if true {{ return {', '.join(f'*new({each})' for each in types)} }};"

    def inert(self, root: Node) -> Callable[[Node], bool]:
        """Count comments as inert, but for directives and in a cgo file, where they may be C."""
        has_c = any(each.type == "import_spec" and text_of(each) == '"C"' for each in walk(root))
        return lambda node: is_comment(node) and not (has_c or _DIRECTIVE.match(text_of(node)))

    def statements(self, block: Node) -> Sequence[Node]:
        return [] if block.type == "block" else parts_of(block)

    def scope_of(self, node: Node) -> str:
        receivers = parts_of(node.child_by_field_name("receiver"))
        return "".join(field_text(each, "type").lstrip("*") for each in receivers)

    def is_private(self, function: Node) -> bool:
        name = self.name_of(function)
        is_plain = function.type == "function_declaration" and name not in ("init", "main")
        return is_plain and name[:1].islower()

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in root.children:
            if node.type in self.functions and _TEST.match(self.name_of(node)):
                yield [self.name_of(node)], node

    def asserts(self, node: Node) -> bool:
        if node.type != "call_expression":
            return is_comment(node) and bool(_EXPECTED_OUTPUT.match(text_of(node)))
        given = map(text_of, parts_of(node.child_by_field_name("arguments")))
        return bool(_ASSERTION.match(self.callee(node))) or not {"t", "tb"}.isdisjoint(given)
