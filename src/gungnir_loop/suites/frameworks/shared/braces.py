"""Finding where a block ends, in languages with braces."""

import re

_BRACE = re.compile("[{}]")


def end_of_block(text: str, start: int) -> int:
    """`start` is just past the opening brace, and the result just past the closing one."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)
