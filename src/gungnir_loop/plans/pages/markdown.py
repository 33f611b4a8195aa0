"""Text from users, models and tools, made into Markdown that shows it and does nothing else."""

import re
from collections.abc import Iterable, Mapping

from gungnir_loop.text import one_line, printable


def inline(text: str) -> str:
    """Return the text as one line that can open no tag, link or image."""
    return re.sub(r"<|\](?=[(\[:])|\\(?=[\\<\]])", r"\\\g<0>", one_line(text, 2000))


def verbatim(text: str, room: int | None = None) -> str:
    """Return the text as a code block. It must follow a heading or a paragraph, and not a list."""
    text = printable(text).strip("\n")
    text = text if room is None or len(text) <= room else f"{text[:room]}…"
    # `textwrap.indent` will not do, since U+2028 and the like end a line for it too.
    return "\n".join(line and f"    {line}" for line in text.split("\n"))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {inline(line)}" for line in lines) or "None."


def facts(values: Mapping[str, object]) -> str:
    """Return a list with a name and its value on each line."""
    return bullets(f"{name}: {value}" for name, value in values.items())


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([f"# {inline(title)}", *filter(None, blocks)]) + "\n"


def with_formatters_off(text: str) -> str:
    """Wrap a page in comments that make the project's formatter and linter pass over it."""
    return (
        "<!-- markdownlint-disable -->\n\n"
        f"<!-- prettier-ignore-start -->\n\n{text}\n<!-- prettier-ignore-end -->\n"
    )
