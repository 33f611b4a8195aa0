"""Functions among the code that tests use to assert, such as those of a package's `testing.py`."""

import re
from collections import defaultdict
from collections.abc import Mapping

from gungnir_loop.syntax.assertions import NAMED_AS_A_CHECK, asserting_functions
from gungnir_loop.syntax.awareness import is_test_library
from gungnir_loop.syntax.difference import Difference, words_in
from gungnir_loop.syntax.outline import outline_of
from gungnir_loop.syntax.source import Source

_NAMED_AS_AN_ASSERTION = re.compile(r"(assert|expect)(_|(?-i:[A-Z]))", re.IGNORECASE)
_NAMED_AS_A_COMPARISON = re.compile(
    r"(is|are|all)_?close|equal|approx|same|similar|compare", re.IGNORECASE
)
_DEFINED_NAME = re.compile(r"(?:(?:export|pub|const|static|let|var) )*(\w+)[^=\n(]*=")


def changed_helpers(file: Difference) -> list[str]:
    """Return the names of the file's old assertion helpers that now work otherwise.

    That is so if the helper changed, or a function or constant of the file that it uses.
    """
    is_library = is_test_library(file.old)
    text = file.old.content.decode("latin-1")
    if not (is_library or _NAMED_AS_AN_ASSERTION.search(text)) or not file.touches_code:
        return []
    old, new = _definitions(file.old), _definitions(file.new)
    asserting = asserting_functions(file.old)
    if is_library:
        helpers = set(filter(NAMED_AS_A_CHECK.match, asserting))
        helpers.update(filter(_NAMED_AS_A_COMPARISON.search, old))
    else:
        helpers = set(filter(_NAMED_AS_AN_ASSERTION.match, asserting))
        # What the program itself calls guards its input, and is code like any other.
        helpers -= words_in(code for name, code in old.items() if name not in helpers)
    return [
        name
        for name in sorted(helpers & old.keys())
        if any(old[each] != new.get(each) for each in _with_what_it_uses(name, old))
    ]


def _definitions(source: Source) -> dict[str, str]:
    """Return the code of each function and constant by its name, without layout."""
    outline, code = outline_of(source), source.bare_code()
    found: dict[str, str] = defaultdict(str)
    for function in outline.functions:
        found[function.name] += " ".join(code[slice(*function.node.byte_range)].split())
    for statement in outline.statements:
        text = code[slice(*statement.node.byte_range)]
        if statement.function is None and (defined := _DEFINED_NAME.match(text)):
            found[defined[1]] += " ".join(text.split())
    return dict(found)


def _with_what_it_uses(name: str, definitions: Mapping[str, str]) -> set[str]:
    found, pending = set(), [name]
    while pending:
        found.add(each := pending.pop())
        pending += (words_in([definitions[each]]) & definitions.keys()) - found
    return found
