"""The failing tests and their assertions, from the plain text that a runner prints for people.

Only for telling the model and the user. No proof rests on it.
"""

import itertools
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_MOST_FAILURES = 1000
_ASSERTION_LINES = 14
_LINE_CHARS = 300


class Failure(NamedTuple):
    name: str
    assertion: str = ""
    """The most telling lines come first."""


def failures_in(text: str) -> list[Failure]:
    """Return the failing tests in text without colours, whichever runners printed it."""
    found: dict[str, Failure] = {}
    for runner in _PARSERS:
        for name, lines in itertools.islice(runner(f"\n{text}\n"), _MOST_FAILURES):
            failure = Failure(name.strip()[:_LINE_CHARS], _join_assertion(lines))
            if not found.get(failure.name, Failure("")).assertion:
                found[failure.name] = failure
    return list(found.values())


def assertion_in(message: str) -> str:
    """Return the assertion and its place from one test's message, such as a report holds."""
    text = f"\n{message}\n"
    if panics := re.findall(_PANIC, text):
        return _join_assertion(_rust_panic(panics[-1][1]))
    if re.search(r'\nE |\n *File ".+", line ', text):
        return _join_assertion(_pytest_error(text.replace('\nFile "', '\n  File "')))
    return _join_assertion(_message_and_place(text))


_NamedAssertions = Iterator[tuple[str, list[str]]]


def _join_assertion(lines: Iterable[str]) -> str:
    unrepeated = itertools.groupby(line.rstrip()[:_LINE_CHARS] for line in lines if line.strip())
    kept = [line for line, _ in itertools.islice(unrepeated, _ASSERTION_LINES)]
    return textwrap.dedent("\n".join(kept))


def _blocks(text: str, heading: str, end: str) -> Iterator[tuple[str, str]]:
    """Yield the first group of each `heading` line, and the text up to the next one or `end`."""
    headings = re.compile(rf"\n{heading}(?=\n)")
    ends = re.compile(rf"\n(?:{heading}(?=\n)|{end})")
    for found in headings.finditer(text):
        stop = ends.search(text, found.end())
        yield found[1], text[found.end() : stop.start() if stop else None]


def _after(banner: str, text: str) -> str:
    found = re.search(rf"\n{banner}", text)
    return text[found.start() :] if found else ""


_CODE_FRAME = re.compile(r"\s*(>? *\d+ ?)?\|")
_FRAME = re.compile(r"\s*(at |❯ )")  # noqa: RUF001
_FRAME_IN_RUNNER = re.compile(r"node[_:]|at (org\.(junit|assertj|hamcrest|testng)|java)\.")


def _message_and_place(body: str) -> list[str]:
    """Return an error's message and its first frame in the project, without source listings."""
    lines = [line for line in body.split("\n") if line.strip() and not _CODE_FRAME.match(line)]
    message = list(itertools.takewhile(lambda line: not _FRAME.match(line), lines))
    frames = (line for line in lines if _FRAME.match(line) and not _FRAME_IN_RUNNER.search(line))
    place = [line.strip(" \t{") for line in itertools.islice(frames, 1)]
    return [*_join_assertion(message).split("\n")[: _ASSERTION_LINES - 1], *place]


def _parse_pytest(text: str) -> _NamedAssertions:
    """Yield the name and the error lines of each failure in pytest's output."""
    details: defaultdict[str, list[list[str]]] = defaultdict(list)
    sections = "\n".join(body for _, body in _blocks(text, "=+ (FAILURES|ERRORS) =+", "=+ \\w"))
    for title, body in _blocks(f"{sections}\n", r"_+ (?!_ )(.+) _+", "-+ Captured "):
        title = re.sub(r"^ERROR (at \w+ of|collecting) |^\[doctest\] ", "", title)
        details[title].append(_pytest_error(body))
    summary = _after("=+ short test summary info =", text)
    for line in re.findall(r"\n(?:FAILED|ERROR) (\S+?\.\w+(?:::.*| - .*)?)(?=\n)", summary):
        found = re.fullmatch(r"([^\[]+?(?:\[.*?\])?)(?: - (.*))?", line)
        name, message = found.groups("") if found else (line, "")
        place, bracket, parameters = name.partition("[")
        title = place.split("::", 1)[-1].replace("::", ".") + bracket + parameters
        yield name, details[title].pop(0) if details[title] else [message]
    yield from ((title, lines) for title, left in details.items() for lines in left)


def _pytest_error(body: str) -> list[str]:
    """Return the lines of the last error in a pytest failure, and where it was raised."""
    if errors := re.findall(r"(?:\nE(?: .*)?(?=\n|$))+", body):
        lines = [line[1:] for line in errors[-1].split("\n")]  # the last of a chain
        place = re.findall(r"\n(\S+\.py:\d+):", body)[-1:]
        return [
            *_join_assertion(lines).split("\n")[: _ASSERTION_LINES - 1],
            *(f"at {at}" for at in place),
        ]
    return _python_error(body)


def _python_error(body: str) -> list[str]:
    """Return the last exception of a traceback and its place, or a doctest's comparison."""
    frames = list(re.finditer(r'\n  File "(.+)", line (\d+).*(?:\n    .*)*', body))
    if not frames:
        return body.strip().split("\n")[-_ASSERTION_LINES:]
    message = _join_assertion(body[frames[-1].end() :].split("\n")).split("\n")
    return [*message[: _ASSERTION_LINES - 1], "at {}:{}".format(*frames[-1].groups())]


def _parse_unittest(text: str) -> _NamedAssertions:
    heading = r"={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (.+)"
    for name, body in _blocks(text, heading, r"-{70}\nRan |Stdout:\n|Stderr:\n"):
        yield name, _python_error(body)


def _parse_jest(text: str) -> _NamedAssertions:
    for file, report in _blocks(text, r" ?FAIL +(\S+).*", r" ?PASS |Test Suites: "):
        for name, body in _blocks(f"{report}\n", r"  ● (.+)", r"\S"):
            if name != "Console":
                yield f"{file} › {name}", _message_and_place(body)  # noqa: RUF001


def _parse_vitest(text: str) -> _NamedAssertions:
    report = _after("⎯+ Failed (Tests|Suites) ", text)
    for name, body in _blocks(report, r" FAIL  (.+)", "⎯"):
        yield name, _message_and_place(body)


def _parse_mocha(text: str) -> _NamedAssertions:
    for first, body in _blocks(_after(r"  \d+ failing\n", text), r"  \d+\) (.+)", r"\S"):
        name, _, error = f"{first}{body}".partition(":\n")
        yield " ".join(name.split()), _message_and_place(error)


def _parse_node_spec(text: str) -> _NamedAssertions:
    for name, body in _blocks(text, r" *✖ (.+) \([\d.]+m?s\)", r"\S| *[✔▶﹣]"):
        if body.strip():  # a suite has none
            # Why a file did not load is in its own output, further up.
            yield name, [] if body.strip() == "'test failed'" else _message_and_place(body)


def _parse_tap(text: str) -> _NamedAssertions:
    """Yield each failing test in TAP output, with the lines of its error."""
    for name, body in _blocks(text, r" *not ok(?: \d+)?(?: -)? (.+)", r" *(\.\.\.\n|ok |# |1\.\.)"):
        if re.search(r"(?i)# (todo|skip)", name) or "failureType: 'subtestsFailed'" in body:
            continue
        details = textwrap.dedent(body)
        error = re.search(r"\nerror: (?:[|>]-?\n)?(.*(?:\n(?: .*)?(?=\n))*)", details)
        if "\nexitCode: " in details:
            yield name, []
        elif error:
            place = re.findall(r"\nlocation: '(.+)'", details)
            yield (
                name,
                [*_join_assertion(error[1].split("\n")).split("\n"), *(f"at {at}" for at in place)],
            )
        else:
            yield name, details.partition("\nstack:")[0].replace("---", "", 1).split("\n")


_GO_LOG = r"\n +(\S+\.go:\d+: .*(?:\n {8}(?! *--- |\S+\.go:\d+: ).*)*)"
_GO_COMPLAINT = re.compile(r"\b(want|got|expect|error|fail|should|actual)", re.IGNORECASE)


def _parse_go(text: str) -> _NamedAssertions:
    """Yield each failing test in the output of `go test`, with the lines of its assertion."""
    reports = list(_blocks(text, r" *--- FAIL: (\S+) \(.*", r" *--- |=== |FAIL|ok  \t"))
    # With -v a test's log comes before its result.
    logged: defaultdict[str, str] = defaultdict(str)
    for name, log in _blocks(text if reports else "", r"=== (?:RUN|CONT|NAME) +(\S+)", " *--- "):
        logged[name] += log
    parents = {name.rpartition("/")[0] for name, _ in reports}
    for name, body in reports:
        assertion = go_assertion(logged[name] + body)
        if assertion or name not in parents:
            yield name, (assertion or body).split("\n")  # an example has `got:` and `want:`


def go_assertion(printed: str) -> str:
    """Return the log of one Go test, with what reads like a complaint first."""
    entries = dict.fromkeys(re.findall(_GO_LOG, f"\n{printed}"))
    ranked = sorted(entries, key=lambda entry: not _GO_COMPLAINT.search(entry))
    if panic := re.search(r"(?m)^panic: .*", printed):
        places = re.findall(r"\n\t(/\S+\.go:\d+)", printed[panic.end() :])
        own = [place for place in places if not re.search("/src/(testing|runtime)/", place)]
        ranked[:0] = [panic[0], *(f"at {place}" for place in own[:1])]
    return _join_assertion(" ".join(line.split()) for entry in ranked for line in entry.split("\n"))


_PANIC = r"\nthread '(.+?)' (?:\(\d+\) )?panicked at (.*(?:\n(?!stack backtrace:|note: run ).+)*)"


def _parse_cargo(text: str) -> _NamedAssertions:
    """Yield each failing test in the output of `cargo test`, with the lines of its panic."""
    for _, report in _blocks(text, "(failures):", "test result: "):
        for name, body in _blocks(report, r"---- (.+) stdout ----", "test result: "):
            panics = re.findall(_PANIC, body)
            last_lines = body.strip().split("\n")[-3:]
            yield name, _rust_panic(panics[-1][1]) if panics else last_lines
    # Under --nocapture.
    names = re.findall(r"\ntest (.+) \.\.\. FAILED(?=\n)", text)
    by_thread = dict(re.findall(_PANIC, text)) if names else {}
    for name in names:
        yield name.removesuffix(" - should panic"), _rust_panic(by_thread.get(name, ""))


def _rust_panic(text: str) -> list[str]:
    place, *message = text.split("\n")
    return [*message[: _ASSERTION_LINES - 1], f"at {place.rstrip(':')}"] if text else []


_PARSERS: tuple[Callable[[str], _NamedAssertions], ...] = (
    _parse_pytest,
    _parse_unittest,
    _parse_jest,
    _parse_vitest,
    _parse_mocha,
    _parse_node_spec,
    _parse_tap,
    _parse_go,
    _parse_cargo,
)
