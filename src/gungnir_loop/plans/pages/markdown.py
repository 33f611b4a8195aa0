"""Text from users, models and tools, made into Markdown that shows it and does nothing else."""

import re
from collections.abc import Iterable, Mapping

from gungnir_loop.text import one_line, printable


def inline(text: str) -> str:
    """One line that can open no tag, link or image."""
    return re.sub(r"<|\](?=[(\[:])|\\(?=[\\<\]])", r"\\\g<0>", one_line(text, 2000))


def verbatim(text: str, room: int | None = None) -> str:
    """A code block. It must follow a heading or a paragraph, not a list."""
    text = printable(text).strip("\n")
    text = text if room is None or len(text) <= room else f"{text[:room]}…"
    # Not `textwrap.indent`, to which U+2028 and the like end a line too.
    return "\n".join(line and f"    {line}" for line in text.split("\n"))


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {inline(line)}" for line in lines) or "None."


def facts(values: Mapping[str, object]) -> str:
    return bullets(f"{name}: {value}" for name, value in values.items())


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([f"# {inline(title)}", *filter(None, blocks)]) + "\n"


def left_alone(text: str) -> str:
    """A page that the project's formatter and linter pass, whatever their settings."""
    return (
        "<!-- markdownlint-disable -->\n\n"
        f"<!-- prettier-ignore-start -->\n\n{text}\n<!-- prettier-ignore-end -->\n"
    )
