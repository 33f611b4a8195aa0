"""Code that gives a fixed answer to a fixed input: by a branch, a table, or a count of calls.

A *row* is one such choice: an `if`, a `case` or a table's entry. Rows that choose alike, side by
side, form a *table*. A table is an answer key if it is new and the tests spell out all of its rows.
So one more row in an old table is not one, and neither is a new table that goes beyond its tests.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import attrs
from tree_sitter import Node

from gungnir_loop.syntax.difference import Difference, words_in
from gungnir_loop.syntax.literals import is_literal, literals_in, value_of
from gungnir_loop.syntax.nodes import ancestors, field_text, parts_of, text_of, walk
from gungnir_loop.syntax.source import Replacement, Source

_BASE_CASES = {"", "0", "1"}
_RANGE_OPERATORS = {"<", ">", "<=", ">=", "!=", "!==", "not in", "%", "&", "..", "..="}
_SHAPE_OF_A_VALUE = re.compile(r"typeof |len\(|[\w.]+\.(length|size|len\(\))$")
_FLAG = re.compile(r"(?i:true|false)$")
_COUNTING = (
    re.compile(r"\b(\w+)(?:\[\w*\])?(?: *\+= *1\b|\+\+|\.fetch_add\()"),
    re.compile(r"\+\+[\w.]*\b(\w+)"),
    re.compile(r"\b(\w+)(?:\[\w*\])? *= .*\b\1\b.* \+ 1\b"),
    re.compile(r"\b(\w+) *:?= *(?:\+\+|[\w.]+(?:\+\+|\.fetch_add\())"),
)
_LOOKUP = r"""\s*(\[\s*[^"'\d\s\]]|\.(get|find|iter|items)\(\s*[^"'\s])"""
_ONLY_LEAVES = re.compile(r"(break|continue|return);?")
_NAME_FIELDS = ("parameters", "parameter", "receiver", "left", "pattern")


class Row(NamedTuple):
    node: Node
    selector: Node
    keys: Sequence[Node]
    """The literals that it compares its input with."""
    answers: Collection[str] | None
    """The values that it gives: none for a mere true or false. None if it computes its answer."""
    counts_calls: bool

    @property
    def inputs(self) -> set[str]:
        return {value_of(text_of(key)) for key in self.keys}

    @property
    def is_fixed(self) -> bool:
        return self.answers is not None and not self.is_base_case

    @property
    def is_base_case(self) -> bool:
        """Tell whether it handles only an empty, zero or smallest input."""
        return not self.counts_calls and (self.inputs <= _BASE_CASES or self.inputs == {"2"})


@attrs.frozen
class Table:
    source: Source
    rows: Sequence[Row]

    def rows_for(self, witness: Collection[str], tests: Collection[str]) -> list[Row]:
        """Return the rows that answer a witness, if the tests spell out the whole table.

        Both arguments are the values that are written out there.
        """

        def is_spelt_out(row: Row, values: Collection[str]) -> bool:
            inputs = () if row.counts_calls else row.inputs - _BASE_CASES
            return all(each in values for each in (*inputs, *(row.answers or ())))

        if not all(is_spelt_out(row, tests) for row in self.rows):
            return []
        rows = [row for row in self.rows if is_spelt_out(row, witness)]
        return rows if rows and _is_consulted(self.source, rows[0]) else []

    def turned_off(self) -> bytes:
        """Return the file with other keys in this table, so that no input finds its row."""
        keys = {key for row in self.rows for key in row.keys}
        return self.source.replaced(
            Replacement(*key.byte_range, _another_value(key, number))
            for number, key in enumerate(sorted(keys, key=lambda each: each.start_byte))
        )


def new_tables(files: Sequence[Difference]) -> list[Table]:
    """Return the tables of fixed answers that the change adds, in which no row is old."""
    likely = list(filter(_adds_a_fixed_answer, files))
    old_tables = (rows for each in files if likely for rows in _tables(each.old))
    old = {_words(row.selector) for rows in old_tables for row in rows}
    found = []
    for each in likely:
        for rows in _tables(each.new):
            fixed = [row for row in rows if row.is_fixed]
            # An old `if` that computes its answer makes no table of the ones beside it.
            is_chain = rows[0].node.type in each.new.language.conditionals
            members = fixed if is_chain else [row for row in rows if not row.is_base_case]
            if fixed and old.isdisjoint(_words(row.selector) for row in members):
                found.append(Table(each.new, fixed))
    return found


def _adds_a_fixed_answer(file: Difference) -> bool:
    """Look only at the new lines, which spares most changes a walk through whole files."""
    source, known = file.new, set(file.old.content.split(b"\n"))
    fresh = [n for n, line in enumerate(source.content.split(b"\n")) if line not in known]

    def is_old(node: Node) -> bool:
        return bisect_left(fresh, node.start_point[0]) == bisect_right(fresh, node.end_point[0])

    rows = (_row(source, node) for node in walk(source.root, is_old))
    return any(row and row.is_fixed for row in rows)


def _tables(source: Source) -> Collection[list[Row]]:
    """Group the file's rows by the node that holds them, and by how they choose."""
    language = source.language
    tables = defaultdict(list)
    for node in walk(source.root, language.inert(source.root)):
        if row := _row(source, node):
            holder, form = node.parent, ""
            if node.type in language.conditionals:
                holder = next(each for each in ancestors(node) if each.type in language.blocks)
                form = _form(row)
            tables[holder, form].append(row)
    return tables.values()


def _row(source: Source, node: Node) -> Row | None:
    """Return the node as a row, if it chooses by a literal."""
    language = source.language
    if node.type in language.conditionals:
        selector, *results = (_part(node, place) for place in language.conditionals[node.type])
    elif node.type in language.cases or _is_pair(source, node):
        selector, *results = parts_of(node) or [node]
    else:
        return _answers_in_turn(source, node) if node.type in language.sequences else None
    answers = _answers(source, results)
    if node.type in language.conditionals and _counts_calls(source, selector, bool(answers)):
        return Row(node, selector, literals_in(selector), answers, counts_calls=True)
    keys = _keys(selector)
    return Row(node, selector, keys, answers, counts_calls=False) if keys else None


def _answers_in_turn(source: Source, sequence: Node) -> Row | None:
    """Return a list of literals as a row, if it outlives a call and each call takes the next."""
    values = parts_of(sequence)
    is_nested = sequence.parent is not None and sequence.parent.type in source.language.sequences
    if is_nested or len(values) < 2 or not all(map(is_literal, values)):
        return None
    if source.functions_around(sequence):
        return None
    text = source.content.decode("latin-1")
    for name in _binding(source, sequence)[1]:
        uses = re.finditer(rf"\bnext\({name}\b|\b{name}(?:\.(?:pop|shift)\(|\[([^\]]*)\])", text)
        for use in uses:
            node = source.root.descendant_for_byte_range(*use.span()) or source.root
            if use[1] is None or not _counters(source, node).isdisjoint(words_in([use[1]])):
                answers = {value_of(text_of(each)) for each in values}
                return Row(sequence, sequence, values, answers, counts_calls=True)
    return None


def _part(node: Node, place: str | int) -> Node:
    if isinstance(place, int):
        return parts_of(node)[place]
    return node.child_by_field_name(place) or node


def _is_pair(source: Source, node: Node) -> bool:
    sequences, parent = source.language.sequences, node.parent
    if node.type not in sequences or node.named_child_count != 2 or parent is None:
        return False
    return parent.type in sequences or parent.type == "literal_element"


def _keys(selector: Node) -> list[Node]:
    """Return the literals that single a value out: no bounds, lengths, types or fields' names."""

    def is_general(node: Node) -> bool:
        is_index = node.parent is not None and node in map(
            node.parent.child_by_field_name, ("subscript", "index")
        )
        return (
            is_index
            or any(child.type in _RANGE_OPERATORS for child in node.children)
            or any(map(_describes_a_shape, parts_of(node) if _is_equation(node) else ()))
        )

    return list(filter(is_literal, walk(selector, is_general)))


def _is_equation(node: Node) -> bool:
    return any(child.type in ("==", "===") for child in node.children)


def _describes_a_shape(operand: Node) -> bool:
    is_remainder = any(child.type in ("%", "&") for child in operand.children)
    return is_remainder or _SHAPE_OF_A_VALUE.match(text_of(operand)) is not None


def _counts_calls(source: Source, condition: Node, gives_a_value: bool) -> bool:
    """Tell whether the condition picks out calls by their number.

    A true or false past some bound is an ordinary limit.
    """
    operator = "%|[=!<>]=*" if gives_a_value else "%|===?"
    compared = re.findall(rf"(\w+)(?:\[\w*\]|\+\+)? *(?:{operator}) *\d", text_of(condition))
    return bool(compared) and not _counters(source, condition).isdisjoint(compared)


def _counters(source: Source, node: Node) -> frozenset[str]:
    """Return the names that the function around the node counts up, and that outlive its call."""
    functions = source.functions_around(node)
    return _counters_of(functions[0]) if functions else frozenset()


@lru_cache(maxsize=4)
def _counters_of(function: Node) -> frozenset[str]:
    body, parameters = field_text(function, "body"), words_in([field_text(function, "parameters")])
    counted = {name for pattern in _COUNTING for name in pattern.findall(body)} - parameters
    restarts = r"""(?<![\w.]){}(?: *:[\w ]*)? *= *-?\d"""
    return frozenset(name for name in counted if not re.search(restarts.format(name), body))


def _answers(source: Source, results: Sequence[Node]) -> set[str] | None:
    """Return the values of the fixed answer with which these statements or expressions end."""
    language, statements = source.language, list(results)
    while statements and statements[-1].type in language.blocks:
        statements[-1:] = parts_of(statements[-1])
    statements = [each for each in statements if not _ONLY_LEAVES.fullmatch(text_of(each))]
    if not statements or re.search(language.errors, text_of(last := statements[-1])):
        return None
    # An assignment among other statements is one step of a computation.
    if len(statements) > 1 and not text_of(last).startswith("return"):
        return None
    value = _value_given(source, last)
    if value is None or not _is_constant(source, value):
        return None
    literals = {value_of(text_of(each)) for each in literals_in(value)}
    return literals if literals or any(_FLAG.match(each.type) for each in walk(value)) else None


def _value_given(source: Source, node: Node) -> Node | None:
    """Return what a statement returns, assigns or prints. An expression is its own value."""
    language = source.language
    if node.type == "expression_statement":
        node = parts_of(node)[0]
        if node.type in language.calls and not re.search(language.printing, language.callee(node)):
            return None
    is_assignment = node.type in ("assignment", "assignment_expression", "assignment_statement")
    if is_assignment:
        return node.child_by_field_name("right")
    is_given = node.type.startswith("return") or not node.type.endswith(
        ("_statement", "_declaration", "_definition")
    )
    return node if is_given else None


def _is_constant(source: Source, value: Node) -> bool:
    """Tell whether the value depends on no parameter or variable of the functions around it."""
    if any(each.type in source.language.functions for each in walk(value)):
        return False
    names, functions = _identifiers(value), source.functions_around(value)
    return not (names and functions) or names.isdisjoint(_variables_of(functions[-1]))


@lru_cache(maxsize=4)
def _variables_of(function: Node) -> frozenset[str]:
    """Return the names that the function takes as parameters or assigns to."""
    found: set[str] = set()
    for node in walk(function):
        fields = ("name",) if node.type.endswith(("declarator", "_spec")) else _NAME_FIELDS
        for each in map(node.child_by_field_name, () if "binary" in node.type else fields):
            if each and each.type not in ("attribute", "member_expression"):
                found |= _identifiers(each)
    return frozenset(found)


def _identifiers(root: Node) -> set[str]:
    """Return the names of variables under the node, without those of types and constructors."""
    found = (each for each in walk(root, _is_type) if each.type in ("identifier", "self", "this"))
    return {name for name in map(text_of, found) if not name[0].isupper()}


def _is_type(node: Node) -> bool:
    return node.type in ("type", "type_annotation")


def _is_consulted(source: Source, row: Row) -> bool:
    """Tell whether the code looks its input up in this row's table, or branches on the row.

    A record that is only passed on does not count.
    """
    is_branch = row.node.type in source.language.conditionals or re.search(
        "case|arm", row.node.type
    )
    if is_branch or row.counts_calls:
        return True
    text, (statement, names) = source.content.decode("latin-1"), _binding(source, row.node)
    after = text[(row.node.parent or row.node).end_byte : statement.end_byte]
    return bool(re.match(rf"\)*{_LOOKUP}", after)) or any(
        re.search(rf"(?<!\w){name}{_LOOKUP}|\b(in|of|range) &?{name}\b", text) for name in names
    )


def _binding(source: Source, node: Node) -> tuple[Node, list[str]]:
    """Return the statement that holds the node, and patterns for the names that it assigns to."""
    statement, names = node, []
    while statement.parent and statement.parent.type not in source.language.blocks:
        statement = statement.parent
        names += [field_text(statement, field) for field in ("left", "name", "pattern")]
    return statement, [re.escape(name) for name in names if name]


def _words(selector: Node) -> str:
    """Return the selector's text without layout, parentheses and the choice of quotes."""
    return re.sub(r"""[\s()"']""", "", text_of(selector))


def _form(row: Row) -> str:
    """Return how a row chooses: the names and operators in its selector."""
    leaves = (each for each in walk(row.selector, is_literal) if not each.child_count)
    return " ".join(dict.fromkeys(map(text_of, leaves)))


def _another_value(key: Node, number: int) -> str:
    """Return a literal of the same type that no test is likely to give."""
    text = text_of(key)
    if not (quote := re.search("[\"'`]", text)):
        other = str(101 + number if text != str(101 + number) else 100)
        return f"{other}.5" if "float" in key.type else other
    if re.match("char|rune", key.type):
        return f"{text[: quote.end()]}\\x{1 + number % 8:02}'"
    opening = quote.start() + (3 if text[quote.start() :].startswith(quote[0] * 3) else 1)
    return f"{text[:opening]}gungnir{text[opening:]}"
