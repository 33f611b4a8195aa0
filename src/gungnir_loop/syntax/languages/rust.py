"""Rust."""

import re
from collections.abc import Callable, Iterator, Sequence

from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion, Language
from gungnir_loop.syntax.nodes import ancestors, field_text, is_comment, text_of, walk

_TEST = re.compile(r"#\[(?:\w+::)*\w*test\w*\b")
_ASSERTION = re.compile(r"assert|(?:^|::)(?:panic|unreachable)$|\.(?:unwrap|expect)(?:_err)?$")
_ONLY_FOR_TESTS = re.compile(r"#\[(?:test|\w+::test|cfg\((?:all\()?test\b)[\](),]")


class Rust(Language):
    endings = (".rs",)
    functions = ("function_item",)
    blocks = ("source_file", "block", "declaration_list")
    member_lists = ("declaration_list",)
    listings = ("use_declaration",)
    cases = ("match_arm",)
    failure = 'if true { panic!("reached") };'
    calls = ("call_expression", "macro_invocation")

    def grammar(self, path: str) -> object:
        import tree_sitter_rust

        return tree_sitter_rust.language()

    def mark(self, path: str, name: str, file: str) -> str:
        """It builds in a crate that has `no_std` too."""
        std = "#[allow(unused_extern_crates)] extern crate std;"
        once = "static ONCE: std::sync::Once = std::sync::Once::new();"
        return f"{{ {std} {once} ONCE.call_once(|| {{ let _ = std::fs::create_dir({file}); }}); }};"

    def early_return(self, path: str, function: Node) -> str:
        result = field_text(function, "return_type")
        default = "Default::default()"
        value = f"Ok({default})" if re.match(r"(\w+::)*Result\b", result) else default
        return f"if true {{ return {value} }};"

    def before(self, statement: Node, code: str) -> Sequence[Insertion]:
        return super().before([statement, *_attribute_nodes(statement)][-1], code)

    def inert(self, root: Node) -> Callable[[Node], bool]:
        """The tests that share the file are no part of the program."""
        of_tests: set[Node] = set()
        for node in walk(root, of_tests.__contains__):
            if node.type == "attribute_item" and _ONLY_FOR_TESTS.match(text_of(node)):
                item: Node | None = node
                while item and (item.type == "attribute_item" or is_comment(item)):
                    item = item.next_sibling
                if item and item.type.endswith(("_item", "_declaration")):
                    of_tests.update([item, *_attribute_nodes(item)])
        return lambda node: is_comment(node) or node in of_tests

    def is_function(self, node: Node) -> bool:
        """A `const fn` cannot write a file."""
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
    return "".join(map(text_of, _attribute_nodes(item)))


def _attribute_nodes(item: Node) -> Iterator[Node]:
    """The nearest first."""
    node = item.prev_sibling
    while node and (node.type == "attribute_item" or is_comment(node)):
        if not is_comment(node):
            yield node
        node = node.prev_sibling
