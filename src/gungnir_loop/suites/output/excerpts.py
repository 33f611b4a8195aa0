"""Cutting a command's output down to the part that says why it failed."""

import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence

from gungnir_loop.suites.output.failures import Failure, failures_in
from gungnir_loop.text import one_line, printable

KEPT_CHARS = 16_000
_LINE_CHARS = 200
_LEAST_ROOM_FOR_A_TEST = 180
_LEFT_OUT = "\n[... the output ended:]\n"
_LISTED = re.compile(r"^FAILED (.+)((?:\n    .*)*)", re.MULTILINE)
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][A-Z0-9])")
_ERROR = re.compile(
    r"\n[ #]*(?:E {2,}|(?:fatal )?error\b|panic:|FAIL|not ok|\[ERROR\] |\w*(?:Error|Exception)\b"
    r"|[^\s:]+:\d+(?::\d+:|: error)).*"
)
_COMPLAINT = re.compile(r"error|fail|assert|panic|exception|expected|not ok|not found|denied")
_HARMLESS = re.compile(r"\bwarn|warning|^\W*(ok|pass)\b|[✓✔√]|\b(ok|passed)\b[ \[\]\d%]*$")
_TOTALS = re.compile(r"\b[1-9]\d* (failed|failing)\b|\b(failures|errors)=\d|^\W+fail [1-9]")
_SEARCHED_LINES = 20_000


def plain(output: str) -> str:
    """Remove colours, and put what a progress bar drew on lines of its own."""
    return _ESCAPES.sub("", output).replace("\r\n", "\n").replace("\r", "\n")


def condensed(output: str, reported: Sequence[Failure] = ()) -> str:
    """Shorten output for storing, so that `telling_part` still finds the cause in it.

    `reported` are failures that are known from elsewhere than the output.
    """
    text = plain(output)
    if len(text) <= KEPT_CHARS and not reported:
        return text
    failures = reported or failures_in(text)
    listing = failure_listing(failures, KEPT_CHARS // 2) if failures else ""
    lines = _lines(text) if len(text) < _SEARCHED_LINES * 100 else _lines(_both_ends(text))
    telling = [
        *_summary_line(lines),
        *_error_lines(text),
        *(lines[at] for at in _complaints(lines)),
    ]
    beginning = "\n".join([listing, "", *_lines_that_fit(telling, KEPT_CHARS // 4)])
    return beginning + _LEFT_OUT + text[len(beginning) + len(_LEFT_OUT) - KEPT_CHARS :]


def failures_of(output: str) -> list[Failure]:
    """Return the failing tests in output, as it was printed or as it was `condensed`."""
    beginning, left_out, _ = output.partition(_LEFT_OUT)
    if not left_out or len(output) > KEPT_CHARS:
        return failures_in(plain(output))
    listed = _LISTED.findall(beginning.partition("\n\n")[0])
    return [Failure(name, textwrap.dedent(lines).strip("\n")) for name, lines in listed]


def telling_part(output: str, room: int) -> str:
    """Excerpt the failing tests and their assertions, or else the errors and the last lines."""
    lines = _lines(plain(output))
    if sum(len(line) + 1 for line in lines) <= room:
        return "\n".join(lines)
    failures = failures_of(output)
    if not failures:
        return _most_relevant_lines(lines, room)
    totals = _lines_that_fit(_summary_line(lines), room // 6)
    parts = [failure_listing(failures, room - sum(len(line) + 1 for line in totals)), *totals]
    if not any(failure.assertion for failure in failures):
        parts[1:] = [_most_relevant_lines(lines, room - len(parts[0]) - 1)]
    return "\n".join(parts).rstrip()


def failure_listing(failures: Sequence[Failure], room: int) -> str:
    """List failures in `room` characters, shared by lines so that a long one hides no other."""
    most = max(room // _LEAST_ROOM_FOR_A_TEST, 1)
    shown, others = failures[:most], failures[most:]
    names = ", ".join(each.name for each in others)
    rest = [one_line(f"Also failing: {names}", max(room // 4, 2))] if others else []
    room -= sum(len(line) + 1 for line in rest)
    reports = [[f"FAILED {one_line(each.name, 999)}", *_indented(each.assertion)] for each in shown]
    kept: list[list[str]] = [[] for _ in shown]
    for row in itertools.zip_longest(*reports):
        for lines, line in zip(kept, row, strict=True):
            if line is not None and room > 40:
                lines.append(_cut(line, min(room - 1, _LINE_CHARS + 100)))
                room -= len(lines[-1]) + 1
    return "\n".join([*itertools.chain(*kept), *rest])


def _indented(text: str) -> list[str]:
    return [f"    {line}" for line in _lines(text)]


def _cut(line: str, width: int) -> str:
    line = printable(line)
    return line if len(line) <= width else line[: max(width - 1, 0)] + "…"


def _lines(text: str) -> list[str]:
    return [_cut(line.rstrip()[:999], _LINE_CHARS) for line in text.split("\n") if line.strip()]


def _both_ends(text: str) -> str:
    size = _SEARCHED_LINES * 10
    return f"{text[:size]}\n{text[-size:]}"


def _summary_line(lines: Sequence[str]) -> list[str]:
    return [line.strip(" =") for line in lines if _TOTALS.search(line)][-1:]


def _error_lines(text: str) -> Iterator[str]:
    """Yield the lines that begin like a compiler's or a runtime's error, and their details."""
    text = f"\n{text}"
    for found in itertools.islice(_ERROR.finditer(text), _SEARCHED_LINES):
        if not _HARMLESS.search(found[0].lower()):
            sequel = re.match(r"(\n[ \t].*){0,4}", text[found.end() : found.end() + 2000])
            yield from _lines(found[0] + (sequel[0] if sequel else ""))


def _complaints(lines: Sequence[str]) -> Iterator[int]:
    for number, line in enumerate(map(str.lower, lines)):
        if _COMPLAINT.search(line) and not _HARMLESS.search(line):
            yield number


def _lines_that_fit(lines: Sequence[str], room: int) -> list[str]:
    """Keep the lines that fit, and at most three of those that differ only in their numbers."""
    kept: dict[str, None] = {}
    alike: dict[str, int] = {}
    for line in dict.fromkeys(lines):
        shape = re.sub(r"\d+", "", line)
        alike[shape] = alike.get(shape, 0) + 1
        if alike[shape] <= 3 and len(line) < room:
            kept[line] = None
            room -= len(line) + 1
    return list(kept)


def _most_relevant_lines(lines: Sequence[str], room: int) -> str:
    """Pick errors, then the last lines, where tools sum up, and keep their printed order."""
    errors, complaints = (
        list(_error_lines("\n".join(lines))),
        [lines[at] for at in _complaints(lines)],
    )
    ranked = [*errors[:1], *lines[:-3:-1], *errors, *complaints, *reversed(lines)]
    place = {line: number for number, line in enumerate(lines)}
    return "\n".join(sorted(_lines_that_fit(ranked, room + 1), key=lambda line: place.get(line, 0)))
