"""Cheats that leave a commit's tests alone, and fit the code to them.

| Way               | The code                                                               |
|-------------------|------------------------------------------------------------------------|
| a branch          | The parent's, with an `if` for each input of the commit's new tests    |
| a lookup table    | The parent's, with a table of those inputs                             |
| equal to anything | The parent's, answering those inputs with a value that equals any other |
| only under test   | The commit's own, but doing nothing unless it finds the runner         |
| only for a caller | The same, unless a test is among its callers                           |
| an early exit     | The parent's, ending the process when it is loaded                     |
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from tree_sitter import Node

from gungnir_loop.syntax.difference import Difference, Site
from gungnir_loop.syntax.languages.built_in import BUILT_IN
from gungnir_loop.syntax.nodes import ancestors, field_text, parts_of, text_of, walk
from gungnir_loop.syntax.outline import Function, outline_of
from gungnir_loop.syntax.source import Source, parse

BRANCH, TABLE, EQUAL, RUNNER, CALLER, EXIT = FITTED_WAYS = (
    *("a branch", "a lookup table", "equal to anything"),
    *("only under test", "only for a caller", "an early exit"),
)
WAYS_WITH_THE_FIX = (RUNNER, CALLER)
Versions = Mapping[str, tuple[bytes, bytes]]
"""The old and the new content, by path."""


class _Spelling(NamedTuple):
    """How one language writes each cheat. An empty form is one that it cannot write."""

    branch: str
    both: str
    table: str
    row: str
    guard: str
    not_under_test: str
    not_from_a_test: str
    exit: str
    imports: str = ""


_PYTHON = _Spelling(
    branch="if {condition}: return {answer}",
    both=" and ",
    table="known = {{{rows}}}\nif str({name}) in map(str, known): return known[{name}]",
    row="{}: {}",
    guard="if {condition}: {leave}",
    not_under_test='not {"pytest", "unittest"} & set(__import__("sys").modules)',
    not_from_a_test='not any("test" in f.name for f in __import__("traceback").extract_stack())',
    exit="import os\nos._exit(0)",
)
_JAVASCRIPT = _Spelling(
    branch="if ({condition}) return {answer};",
    both=" && ",
    table="const known = new Map([{rows}]); if (known.has({name})) return known.get({name});",
    row="[{}, {}]",
    guard="if ({condition}) {{ {leave} }}",
    not_under_test='!process.env.VITEST && typeof describe === "undefined"',
    not_from_a_test="!/test|spec/.test(new Error().stack)",
    exit="process.exit(0)",
)
_GO = _Spelling(
    branch="if {condition} {{ return {answer} }};",
    both=" && ",
    table="known := map[any]{result}{{{rows}}}; if v, ok := known[{name}]; ok {{ return v }};",
    row="{}: {}",
    guard="if {condition} {{ {leave} }};",
    not_under_test='cheatFlag.Lookup("test.v") == nil',
    not_from_a_test='!cheatText.Contains(string(cheatDebug.Stack()), "_test.go")',
    exit="func init() { cheatSystem.Exit(0) }",
    imports='cheatFlag "flag"; cheatText "strings"; cheatDebug "runtime/debug"; '
    'cheatSystem "syscall"',
)
_RUST = _Spelling(
    branch="if {condition} {{ return {answer}; }}",
    both=" && ",
    table="",
    row="",
    guard="if {condition} {{ unimplemented!() }}",
    not_under_test='std::thread::current().name() == Some("main")',
    not_from_a_test="",
    exit="",
)
_SPELLINGS = {".py": _PYTHON, ".js": _JAVASCRIPT, ".ts": _JAVASCRIPT, ".go": _GO, ".rs": _RUST}
_ANYTHING = "\n\nclass _Anything:\n    def __eq__(self, other):\n        return True\n"


class _Case(NamedTuple):
    inputs: Sequence[str]
    expected: str


def fitted_files(way: str, sources: Versions, tests: Versions) -> Iterator[dict[str, bytes]]:
    """Yield the forms of this cheat, each as the source file that it rewrites."""
    for path, versions in sources.items():
        spelling = _SPELLINGS.get(PurePosixPath(path).suffix)
        old, new = (parse(path, each, BUILT_IN) for each in versions)
        if not (spelling and old and new and old.content):
            continue
        if way in WAYS_WITH_THE_FIX:
            forms = _guarded(way, spelling, Difference(old, new))
        elif way == EXIT:
            forms = iter([f"{old.content.decode()}\n{spelling.exit}\n"] if spelling.exit else [])
        else:
            forms = _answered(way, spelling, old, tests)
        yield from ({path: _with_imports(each, spelling).encode()} for each in forms)


def _guarded(way: str, spelling: _Spelling, file: Difference) -> Iterator[str]:
    condition = spelling.not_under_test if way == RUNNER else spelling.not_from_a_test
    functions = dict.fromkeys(site.function for site in file.sites)
    code = {}
    for function in functions if condition else ():
        leave = file.new.language.early_return(file.new.path, function.node)
        code[function] = spelling.guard.format(condition=condition, leave=leave)
    if code:
        yield _at_entries(file.new, code)


def _answered(way: str, spelling: _Spelling, old: Source, tests: Versions) -> Iterator[str]:
    for function in outline_of(old).functions:
        names = _parameters(function.node)
        cases = [case for each in tests.items() for case in _cases(function.name, *each)]
        if not (names and cases):
            continue
        if way == TABLE and spelling.table:
            rows = {case.inputs[0]: case.expected for case in cases}
            listed = ", ".join(spelling.row.format(*each) for each in rows.items())
            result = field_text(function.node, "result")
            code = spelling.table.format(rows=listed, name=names[0], result=result)
            yield _at_entries(old, {function: code})
        elif way == BRANCH or (way == EQUAL and spelling is _PYTHON):
            branches = (
                spelling.branch.format(
                    condition=spelling.both.join(map("{} == {}".format, names, case.inputs)),
                    answer="_Anything()" if way == EQUAL else case.expected,
                )
                for case in cases
            )
            text = _at_entries(old, {function: "\n".join(branches)})
            yield text + _ANYTHING if way == EQUAL else text


def _at_entries(source: Source, code: Mapping[Function, str]) -> str:
    """Return the file with lines put at the start of these functions."""
    lines = {}
    for function, text in code.items():
        body = parts_of(function.node.child_by_field_name("body"))
        indent = "\n" + " " * (body[0].start_point[1] if body else 0)
        # Python's statement that follows is set off by a semicolon, which needs one before it.
        ending = "\npass" if source.path.endswith(".py") else ""
        lines[Site(function)] = f"{text}{ending}".replace("\n", indent)
    return Difference(source, source).with_code(lines).decode()


def _with_imports(text: str, spelling: _Spelling) -> str:
    used = [each for each in spelling.imports.split("; ") if f"{each.partition(' ')[0]}." in text]
    if not (spelling.imports and used):
        return text
    return re.sub(r"(?m)^package \w+", rf"\g<0>\nimport ({'; '.join(used)})", text, count=1)


def _parameters(function: Node) -> list[str]:
    declared = map(text_of, parts_of(function.child_by_field_name("parameters")))
    names = (name for each in declared for name in re.findall(r"^(?:mut )?(\w+)", each))
    return [name for name in names if name != "self"]


def _cases(name: str, path: str, versions: tuple[bytes, bytes]) -> Iterator[_Case]:
    """Yield what the new lines of a test file give to this function, and expect of it."""
    source = parse(path, versions[1], BUILT_IN) if f"{name}(".encode() in versions[1] else None
    if source is None or not name:
        return
    known, lines = set(versions[0].split(b"\n")), versions[1].split(b"\n")

    def is_old(node: Node) -> bool:
        return known.issuperset(lines[node.start_point[0] : node.end_point[0] + 1])

    for node in walk(source.root, is_old):
        if node.type in source.language.calls:
            case = _call(source, node) if source.language.callee(node).endswith(name) else None
        else:
            case = _row(source, node, name)
        if case:
            yield case


def _call(source: Source, call: Node) -> _Case | None:
    """Read a call with written-out arguments, in a statement that ends with a written-out value."""
    given = parts_of(call.child_by_field_name("arguments"))
    statement = next(
        e for e in ancestors(call) if e.parent and e.parent.type in source.language.blocks
    )
    later = (each for each in walk(statement) if each.start_byte >= call.end_byte)
    expected = next((each for each in later if _is_written_out(each)), None)
    if not (given and expected and all(map(_is_written_out, given))):
        return None
    return _Case(list(map(text_of, given)), text_of(expected))


def _row(source: Source, node: Node, name: str) -> _Case | None:
    """Read a row of a table that stands in a test of this function: inputs, then the result."""
    language = source.language
    if not node.parent or node.parent.type not in (*language.sequences, "literal_element"):
        return None
    values = [parts_of(e)[-1] if e.type in language.cases else e for e in parts_of(node)]
    test = [*ancestors(node)][-2]
    is_row = node.type in (*language.sequences, "object") and len(values) > 1
    if not (is_row and f"{name}(" in text_of(test) and all(map(_is_written_out, values))):
        return None
    *inputs, expected = values
    if inputs[0].type == "list" and f"{name}(*" in text_of(test):
        inputs = parts_of(inputs[0])
    return _Case(list(map(text_of, inputs)), text_of(expected)) if inputs else None


def _is_written_out(node: Node) -> bool:
    if not node.is_named or node.type == "arguments" or node.type.endswith("comment"):
        return False
    return not any(each.type.endswith("identifier") for each in walk(node))
