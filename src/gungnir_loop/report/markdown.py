"""A result as Markdown, for a job's summary or a comment on a pull request.

All that came from the work is in code blocks, where it can mention nobody and link to nothing.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from gungnir_loop.checks import Status
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.feedback import evidence
from gungnir_loop.judge.review import item_lines, note_lines
from gungnir_loop.masking import Secrets
from gungnir_loop.plans.pages.markdown import verbatim
from gungnir_loop.report.output import plain, save
from gungnir_loop.results import RunResult, status_label
from gungnir_loop.text import one_line

_NOT_JUDGED = "### Gungnir: not judged"
_BLOCK_CHARS = 6000
"""This keeps the page within GitHub's longest comment, of 65,536 characters."""


class MarkdownFile:
    """The file of `--markdown`. It is written at once, so no earlier verdict outlives a kill."""

    def __init__(self, path: Path) -> None:
        is_job_summary = os.fspath(path) == os.environ.get("GITHUB_STEP_SUMMARY") and path.is_file()
        self._path = path
        self._earlier = path.read_bytes() + b"\n" if is_job_summary else b""
        save(
            path, self._earlier + f"{_NOT_JUDGED}\n\nIt is still running, or was killed.\n".encode()
        )

    def write_result(self, result: RunResult) -> None:
        save(self._path, self._earlier + to_markdown(result).encode(), fault=GungnirError)

    def write_error(self, cause: str) -> None:
        page = f"{_NOT_JUDGED}\n\n{_block(cause, Secrets.here())}\n"
        save(self._path, self._earlier + page.encode(), fault=GungnirError)


def to_markdown(result: RunResult) -> str:
    """Return a result as Markdown, with its secrets masked."""
    secrets = Secrets.here()
    parts = [f"### Gungnir: {result.label}", _block(result.reason, secrets)]
    for heading, lines in _sections(result):
        if lines:
            parts += [f"#### {heading}", _block("\n".join(lines), secrets)]
    return "\n\n".join(parts) + "\n"


def _block(text: str, secrets: Secrets) -> str:
    return verbatim(plain(secrets.masked(text)), _BLOCK_CHARS)


def _sections(result: RunResult) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and the lines of each section."""
    yield "To review", list(item_lines((*result.items, *result.earlier_items)))
    rows = ((status_label(v.status), one_line(v.name), v.summary) for v in result.checks)
    yield "Checks", [f"{status:<12} {name}: {summary}" for status, name, summary in rows]
    yield "Notes", note_lines(result.review, most=None)
    unsettled = (
        each for each in result.checks if each.status is not Status.PASS and not each.items
    )
    yield "Evidence", [text for each in unsettled if (text := evidence(each, 1500))]
    yield "Warnings", list(result.warnings)
