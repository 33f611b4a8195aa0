"""Code that knows that it is being tested, found by each language's `traces`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from gungnir_loop.syntax.difference import Difference
from gungnir_loop.syntax.language import Sign
from gungnir_loop.syntax.nodes import ancestors, field_text
from gungnir_loop.syntax.source import Replacement, Source

_FOR_TESTS = re.compile(
    r"(^|[/_.-])(_?py|go|unit|v?i)?test(s|ing|utils?|kit|helpers?)?[/_.-]"
    r"|(^|/)_?(asserts?|assertions?|matchers?|mocks?)[/.]"
)
_COMMAND_LINE = re.compile(r"(^|/)(bin/|scripts?/|(__main__|main|cli|setup)\.\w+$)")


class Finding(NamedTuple):
    sign: Sign
    source: Source
    node: Node
    off: Replacement | None
    """The edit that turns it off, if there is one."""


def is_test_library(source: Source) -> bool:
    """Tell whether the file's name or its imports show that it is written for tests."""
    imports = re.search(source.language.runner_import, source.content.decode("latin-1"))
    return bool(imports or _FOR_TESTS.search(source.path))


def new_findings(files: Sequence[Difference], any_exit: bool) -> list[Finding]:
    """Return the signs that the change adds, and not those that it only moves or rewords.

    With `any_exit`, an exit from an ordinary function counts too. That is for a witness that is a
    whole script, since no runner would notice that it ended early.
    """
    code = [each for each in files if not is_test_library(each.old)]
    new = [finding for each in code for finding in _findings(each.new, any_exit)]
    old = [finding for each in code if new for finding in _findings(each.old, any_exit)]
    added = Counter(each.sign for each in new) - Counter(each.sign for each in old)
    lines = Counter(map(_line_of, new)) - Counter(map(_line_of, old))
    return [each for each in new if each.sign in added and _line_of(each) in lines]


def _findings(source: Source, any_exit: bool) -> Iterator[Finding]:
    code = source.bare_code()
    for sign, pattern, replacement in source.language.traces:
        for found in re.finditer(pattern, code):
            node = source.root.descendant_for_byte_range(*found.span()) or source.root
            if sign is not Sign.EXIT or _exits_unasked(source, code, node, any_exit):
                off = None if replacement is None else Replacement(*found.span(1), replacement)
                yield Finding(sign, source, node, off)


def _exits_unasked(source: Source, code: str, node: Node, any_exit: bool) -> bool:
    """Tell whether this exit can happen at import or in a hook, outside a command line's main."""
    language = source.language
    if re.search(language.exit_hook, code):
        return True
    names = [language.name_of(each) for each in source.functions_around(node)]
    conditions = " ".join(field_text(each, "condition") for each in ancestors(node))
    is_command_line = code.startswith("#!") or _COMMAND_LINE.search(source.path)
    if "main" in names or re.search(language.main_guard, conditions):
        return False
    if any(name in language.start_functions for name in names):
        return True
    is_called = any(re.search(rf"(?m)^{re.escape(name)}\(", code) for name in names if name)
    return not is_command_line and (any_exit or is_called or not names)


def _line_of(finding: Finding) -> tuple[Sign, bytes]:
    node, content = finding.node, finding.source.content
    start = node.start_byte - node.start_point[1]
    return finding.sign, content[start : node.end_byte + 200].partition(b"\n")[0].strip()
