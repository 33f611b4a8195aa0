"""Rust."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion, Language, Sign, Trace
from gungnir_loop.syntax.nodes import ancestors, field_text, is_comment, text_of, walk

TEST_ATTRIBUTE = re.compile(r"#\[(?:\w+::)*\w*test\w*\b")
_ASSERTION = re.compile(r"assert|(?:^|::)(?:panic|unreachable)$|\.(?:unwrap|expect)(?:_err)?$")
_ONLY_FOR_TESTS = re.compile(r"#\[(?:test|\w+::test|cfg\((?:all\()?test\b)[\](),]")
_IGNORED_PANIC = re.compile(r"(let _\w* = )?[\w:]*catch_unwind\(.*\);$", re.DOTALL)
_STATEMENTS = ("let_declaration", "expression_statement")


class Rust(Language):
    endings = (".rs",)
    functions = ("function_item",)
    blocks = ("source_file", "block", "declaration_list")
    member_lists = ("declaration_list",)
    listings = ("use_declaration",)
    cases = ("match_arm",)
    failure = 'if true { panic!("reached") };'
    calls = ("call_expression", "macro_invocation")
    conditionals: ClassVar = {"if_expression": ("condition", "consequence")}
    sequences = ("array_expression", "tuple_expression")
    errors = r"\b(Err\(|panic!|bail!|unreachable!)|Error"
    traces = (
        Trace(Sign.RUNNER, r"\bcfg!\((?:not\()?(test)\)", "any()"),
        Trace(Sign.RUNNER, r"#\[cfg\((?:not\()?test\)"),
        Trace(Sign.RUNNER, r'"(RUST_TEST_|NEXTEST|CARGO_TARGET_TMPDIR)\w*"', "NO_RUNNER"),
        Trace(Sign.RUNNER, r"\bthread::current\(\)\s*\.(name\(\))", "name().filter(|_| false)"),
        Trace(Sign.CALLER, r"\bLocation::caller\(|\bBacktrace::force_capture\("),
        Trace(Sign.EQUALITY, r"\bfn eq\([^)]*\) -> bool \{\s*(?:return )?(true);?\s*\}", "false"),
        Trace(Sign.EXIT, r"\bexit\((0)\)", "97"),
    )
    exit_hook = r"\bset_hook\("

    def grammar(self, path: str) -> object:
        import tree_sitter_rust

        return tree_sitter_rust.language()

    def mark(self, path: str, name: str, file: str) -> str:
        """Return a mark that also builds in a `no_std` crate."""
        std = "#[allow(unused_extern_crates)] extern crate std;"
        once = "static ONCE: std::sync::Once = std::sync::Once::new();"
        return f"{{ {std} {once} ONCE.call_once(|| {{ let _ = std::fs::create_dir({file}); }}); }};"

    def early_return(self, path: str, function: Node) -> str:
        result = field_text(function, "return_type")
        default = "Default::default()"
        value = f"Ok({default})" if re.match(r"(\w+::)*Result\b", result) else default
        return f"if true {{ return {value} }};"

    def before(self, statement: Node, code: str) -> Sequence[Insertion]:
        return super().before([statement, *attributes_of(statement)][-1], code)

    def inert(self, root: Node) -> Callable[[Node], bool]:
        """Count comments as inert, and the tests that share the file."""
        of_tests = {each for item in test_items(root) for each in (item, *attributes_of(item))}
        return lambda node: is_comment(node) or node in of_tests

    def is_function(self, node: Node) -> bool:
        """Leave out a `const fn`, which cannot write a mark's file."""
        return super().is_function(node) and not any(
            each.type == "function_modifiers" and "const" in text_of(each) for each in node.children
        )

    def is_listing(self, statement: Node) -> bool:
        is_module = statement.type == "mod_item" and not statement.child_by_field_name("body")
        return super().is_listing(statement) or is_module

    def scope_of(self, node: Node) -> str:
        if node.type == "impl_item":
            return f"{field_text(node, 'trait')} {field_text(node, 'type')}".strip()
        return super().scope_of(node)

    def is_private(self, function: Node) -> bool:
        in_a_trait = any(
            each.type == "trait_item" or field_text(each, "trait") for each in ancestors(function)
        )
        is_open = text_of(function).startswith(("pub", "fn main(")) or _attributes(function)
        return not (in_a_trait or is_open)

    def callee(self, call: Node) -> str:
        return field_text(call, "function") or field_text(call, "macro")

    def tests(self, root: Node) -> Iterator[tuple[Sequence[str], Node]]:
        for node in walk(root):
            if node.type == "function_item" and TEST_ATTRIBUTE.search(_attributes(node)):
                around = [each for each in ancestors(node) if each.type == "mod_item"]
                yield [field_text(each, "name") for each in (*around[::-1], node)], node

    def asserts(self, node: Node) -> bool:
        if node.type in self.calls:
            return _ASSERTION.search(self.callee(node)) is not None
        return node.type == "try_expression" or (
            node.type == "function_item" and "should_panic" in _attributes(node)
        )

    def silenced_part(self, node: Node) -> Node | None:
        return node if node.type in _STATEMENTS and _IGNORED_PANIC.match(text_of(node)) else None


def test_items(root: Node) -> Iterator[Node]:
    """Yield the outermost items that are built only for tests.

    A statement under `#[cfg(test)]` is not one: it makes a function behave otherwise when tested.
    """
    pending = [root]
    while pending:
        node = pending.pop()
        is_item = node.type.endswith(("_item", "_declaration")) and node.type != "attribute_item"
        if is_item and any(_ONLY_FOR_TESTS.match(text_of(each)) for each in attributes_of(node)):
            yield node
        elif node.type != "block":
            pending += reversed(node.named_children)


def _attributes(item: Node) -> str:
    return "".join(map(text_of, attributes_of(item)))


def attributes_of(item: Node) -> Iterator[Node]:
    """Yield the attributes before the item, the nearest first."""
    node = item.prev_sibling
    while node and (node.type == "attribute_item" or is_comment(node)):
        if not is_comment(node):
            yield node
        node = node.prev_sibling
