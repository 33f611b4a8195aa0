"""What changed in one source file: which statements, which functions, and what besides."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import attrs
from tree_sitter import Node

from gungnir_loop.syntax.language import Insertion
from gungnir_loop.syntax.nodes import lines_of, text_of
from gungnir_loop.syntax.outline import Function, Outline, Statement, outline_of
from gungnir_loop.syntax.source import Replacement, Source


class Site(NamedTuple):
    """A place in a function that runs if the change does."""

    function: Function
    statement: Statement | None = None
    """None for the entry of a function that is new, or lost a statement."""

    @property
    def lines(self) -> tuple[int, int]:
        return lines_of((self.statement or self.function).node)


@attrs.frozen(slots=False, eq=False)
class Difference:
    """Two versions of one source file."""

    old: Source
    """Empty for a file that was added."""
    new: Source

    @cached_property
    def _before(self) -> Outline:
        return outline_of(self.old)

    @cached_property
    def _after(self) -> Outline:
        return outline_of(self.new)

    @property
    def touches_code(self) -> bool:
        """Tell whether more changed than comments, layout and inline tests."""
        return self._before.tokens != self._after.tokens

    @property
    def code(self) -> list[str]:
        """Return the new file's tokens."""
        return [text for _, text in self._after.tokens]

    @cached_property
    def new_functions(self) -> list[Function]:
        known = {function.key for function in self._before.functions}
        return [each for each in self._after.functions if each.name and each.key not in known]

    @cached_property
    def sites(self) -> list[Site]:
        """Return the places in functions that changed, in the order of the file."""
        before, after = _by_function(self._before), _by_function(self._after)
        entered = set(self.new_functions)
        sites, member_lists = [], self.new.language.member_lists
        for key in before.keys() | after.keys():
            old, new = ([each.shape for each in side[key]] for side in (before, after))
            steps = SequenceMatcher(None, old, new).get_opcodes() if old != new else []
            for tag, old_start, old_end, start, end in steps:
                for gone in before[key][old_start:old_end] if tag != "equal" else ():
                    entered.update(self._successors[gone.function] if gone.function else ())
                changed = after[key][start:end] if tag != "equal" else ()
                sites += [
                    Site(each.function, each)
                    for each in changed
                    if each.function and (each.node.parent or each.node).type not in member_lists
                ]
        sites += [Site(each) for each in self._after.functions if each in entered]
        return sorted(sites, key=lambda site: (site.statement or site.function).node.start_byte)

    @cached_property
    def _successors(self) -> dict[Function, Sequence[Function]]:
        """Map each old function to the new ones that may have taken its place.

        Namesakes, such as a getter and its setter, are paired in order if their number is the same.
        """
        olds, news = _namesakes(self._before), _namesakes(self._after)
        return {
            old: [news[key][place]] if len(news[key]) == len(olds[key]) else news[key]
            for key in olds
            for place, old in enumerate(olds[key])
        }

    def acts_without_a_call(self, named_by_tests: Collection[str]) -> bool:
        """Tell whether a test may see the change though none of the sites runs, as with a table.

        Defining or importing a function does not count, nor a new name that no new test uses.
        """
        is_listing = self.new.language.is_listing
        outer = (each.node for each in self._after.statements if each.function is None)
        still_listed = words_in(text_of(node) for node in outer if is_listing(node))
        removals, additions = self._outer_changes()
        for gone in removals:
            if not (is_listing(gone.node) and words_in([text_of(gone.node)]) <= still_listed):
                return True
        known = {word for each in self._before.statements for word in each.words}
        defined = {name for function in self.new_functions for name in function.key} - known
        for added in additions:
            fresh = added.words - known
            assigns = fresh and any(text == "=" for _, text in added.tokens)
            if added.words & defined or self._defines_a_new_function(added):
                continue
            if not (is_listing(added.node) or assigns) or not fresh.isdisjoint(named_by_tests):
                return True
        return self.touches_code and not self.sites

    @cached_property
    def redefined(self) -> list[Site]:
        """Return the entries of the functions whose heads changed, as by another parameter."""
        heads = [each.node for each in self._outer_changes()[1]]
        return [
            Site(function)
            for function in self._after.functions
            if any(_holds(head, function) for head in heads)
        ]

    def changes_only_functions(self) -> bool:
        """Tell whether all that changed outside functions is their heads, imports or new names.

        No mark can show whether a test depends on anything else, such as a row of a table.
        """
        known = {word for each in self._before.statements for word in each.words}
        gone, added = self._outer_changes()

        def is_harmless(statement: Statement, outline: Outline) -> bool:
            defines = any(_holds(statement.node, function) for function in outline.functions)
            return defines or self.new.language.is_listing(statement.node)

        def names_a_value(statement: Statement) -> bool:
            target = [text for _, text in takewhile(lambda each: each[1] != "=", statement.tokens)]
            is_fresh = statement.words.intersection(target) - known and "." not in target
            return bool(is_fresh) and len(target) < len(statement.tokens)

        return all(is_harmless(each, self._before) for each in gone) and all(
            is_harmless(each, self._after) or names_a_value(each) for each in added
        )

    def _outer_changes(self) -> tuple[list[Statement], list[Statement]]:
        """Return the statements outside functions that are gone, and those that were added."""
        before, after = (
            [each for each in side.statements if each.function is None]
            for side in (self._before, self._after)
        )
        return _lacking(before, after), _lacking(after, before)

    def with_code(self, code: Mapping[Site, str], marks: Sequence[str] = ()) -> bytes:
        """Return the new file with a statement put in at each of these sites."""
        language = self.new.language
        insertions: list[Insertion] = [*language.for_marks(self.new.root, marks)] if marks else []
        for site, text in code.items():
            if site.statement is None:
                insertions += language.at_entry(site.function.node, text)
            else:
                insertions += language.before(site.statement.node, text)
        return self.new.replaced(Replacement(offset, offset, text) for offset, text in insertions)

    def _defines_a_new_function(self, statement: Statement) -> bool:
        return any(_holds(statement.node, each) for each in self.new_functions)


def _holds(node: Node, function: Function) -> bool:
    return node.start_byte <= function.node.start_byte < node.end_byte


def words_in(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def _namesakes(outline: Outline) -> dict[tuple[str, ...], list[Function]]:
    found = defaultdict(list)
    for function in outline.functions:
        found[function.key].append(function)
    return found


def _by_function(outline: Outline) -> dict[tuple[str, ...], list[Statement]]:
    """Group the statements that are inside functions by the key of their function."""
    found = defaultdict(list)
    for statement in outline.statements:
        if statement.function:
            found[statement.function.key].append(statement)
    return found


def _lacking(some: Sequence[Statement], others: Sequence[Statement]) -> list[Statement]:
    """Return those of `some` that `others` has less often."""
    surplus = Counter(each.shape for each in some) - Counter(each.shape for each in others)
    return [each for each in some if each.shape in surplus]
