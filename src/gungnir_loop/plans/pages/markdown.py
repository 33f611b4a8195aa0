"""Text from users, models and tools, made into Markdown that shows it and does nothing else."""

import re
import textwrap
from collections.abc import Iterable, Mapping

from gungnir_loop.text import one_line, printable


def inline(text: str) -> str:
    """One line that can open no tag, link or image."""
    return re.sub(r"<|\](?=[(\[:])|\\(?=[\\<\]])", r"\\\g<0>", one_line(text, 2000))


def verbatim(text: str, room: int | None = None) -> str:
    """A code block. It must follow a heading or a paragraph, not a list."""
    text = printable(text).strip("\n")
    return textwrap.indent(text if room is None or len(text) <= room else f"{text[:room]}…", "    ")


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {inline(line)}" for line in lines) or "None."


def facts(values: Mapping[str, object]) -> str:
    return bullets(f"{name}: {value}" for name, value in values.items())


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([f"# {inline(title)}", *filter(None, blocks)]) + "\n"
