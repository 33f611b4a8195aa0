"""A result as Markdown, for a job's summary or a comment on a pull request.

All that came from the work is in code blocks, where it can mention nobody and link to nothing.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from gungnir_loop.checks import Status
from gungnir_loop.errors import GungnirError
from gungnir_loop.judge.feedback import evidence
from gungnir_loop.masking import Secrets
from gungnir_loop.plans.pages.markdown import verbatim
from gungnir_loop.report.output import plain, save
from gungnir_loop.results import RunResult
from gungnir_loop.text import one_line

_UNFINISHED = "### Gungnir: not judged\n\nIt could not start, is still running, or was killed.\n"
_BLOCK_CHARS = 6000
"""So that the page fits in GitHub's longest comment, of 65,536 characters."""


def begin_markdown(path: Path) -> Callable[[RunResult], None]:
    """No earlier verdict outlives a kill. Gives what writes the result."""
    is_job_summary = os.fspath(path) == os.environ.get("GITHUB_STEP_SUMMARY") and path.is_file()
    earlier = path.read_bytes() + b"\n" if is_job_summary else b""
    save(path, earlier + _UNFINISHED.encode())
    return lambda result: save(path, earlier + to_markdown(result).encode(), fault=GungnirError)


def to_markdown(result: RunResult) -> str:
    masked = Secrets.here().masked

    def block(text: str) -> str:
        return verbatim(plain(masked(text)), _BLOCK_CHARS)

    parts = [f"### Gungnir: {result.outcome}", block(result.reason)]
    for heading, lines in _sections(result):
        parts += [f"#### {heading}", block("\n".join(lines))] if lines else []
    return "\n\n".join(parts) + "\n"


def _sections(result: RunResult) -> Iterator[tuple[str, list[str]]]:
    yield "Checks", [f"{v.status:<12} {one_line(v.name)}: {v.summary}" for v in result.checks]
    yield (
        "Code to review",
        [f"{one_line(each.place, 300)}  {each.reason}" for each in result.review],
    )
    unsettled = (each for each in result.checks if each.status is not Status.PASS)
    yield "Evidence", [text for each in unsettled if (text := evidence(each, 1500))]
    yield "Warnings", list(result.warnings)
