"""Reading the JUnit XML that a command wrote: one file, a folder of them, or a glob."""

import io
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from anyio import to_thread

from gungnir_loop.checks import CheckContext

_NOT_RUN = {"notrun", "disabled", "skipped", "suppressed", "todo", "pending"}
_LOAD_ERROR = re.compile(
    r"collection failure|unittest\.loader\._FailedTest|Test suite failed to run"
    r"|\[(build|setup) failed\]|\binitializationError\b"
)
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")
# XML allows no control character, but runners write them: colours above all.
_NOT_XML = re.compile(
    rb"(?:[\x01-\x08\x0b\x0c\x0e-\x1f]|&#x0*(?:[0-8bcef]|1[\da-f]|fff[ef]);"
    rb"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);)(?:\[[\d;]*m)?",
    re.IGNORECASE,
)
_RUST_BEGINS, _RUST_ENDS = "\nrunning 1 test\n", "test result: "
_SEVERITY = {"skip": 0, "pass": 1, "fail": 2}
_KEPT_MESSAGE_CHARS = 2000
_LISTING_SECONDS = 120
_LIST_REPORTS = """\
shopt -s globstar nullglob dotglob; IFS=
if [[ -e $where ]]; then found=("$where"); else found=($where); fi
for path in "${found[@]}"; do
  if [[ -d $path && ! -L $path ]]; then printf '%s\\n' "$path"/**/*.xml
  elif [[ $where != *'**' || $path == *.xml ]]; then printf '%s\\n' "$path"; fi
done"""


class JUnitCase(NamedTuple):
    suite: str
    classname: str
    name: str
    outcome: str
    """`pass`, `fail` or `skip`."""
    message: str = ""
    file: str = ""
    is_load_error: bool = False
    """It fails, and stands for a file or a class whose tests never started."""
    report: str = ""
    """The path of the XML file."""


async def report_stamps(where: str, context: CheckContext) -> Mapping[str, object]:
    """Return a stamp for each report, by which `read_reports` later knows the stale ones."""
    # Only the command's own shell sees the files as the command does.
    listed = await context.shell(f"where={shlex.quote(where)}; {_LIST_REPORTS}", _LISTING_SECONDS)
    paths = sorted({str(PurePosixPath(line)) for line in listed.output.split("\n") if line})
    return await to_thread.run_sync(lambda: {path: context.stamp(path) for path in paths})


async def read_reports(
    where: str, stale: Mapping[str, object], context: CheckContext
) -> list[JUnitCase]:
    """Read the reports that were written since `stale`, or raise `ValueError` with the cause."""
    stamps = await report_stamps(where, context)
    written = [path for path, stamp in stamps.items() if stamp not in (None, stale.get(path))]
    if not written:
        raise ValueError(f"{where} was not written")
    cases: list[JUnitCase] = []
    for path in written:
        try:
            content = await context.read(path)
            found = await to_thread.run_sync(parse_report, content, abandon_on_cancel=True)
            cases += (case._replace(report=path) for case in found)
        except (OSError, LookupError, ValueError, ElementTree.ParseError) as error:
            raise ValueError(f"{path} is no JUnit report: {error}") from error
    return cases


def parse_report(content: bytes) -> list[JUnitCase]:
    """Return the tests in one JUnit XML document.

    Two tests of one name count apart. But pytest has no such tests, and lists one again for a
    teardown error or a rerun, so there the worst of its entries stands.
    """
    worst: dict[object, JUnitCase] = {}
    for place, case in enumerate(_iter_cases(_NOT_XML.sub(b"", content))):
        key = (case.classname, case.name, case.file) if case.suite == "pytest" else place
        if key not in worst or _SEVERITY[case.outcome] > _SEVERITY[worst[key].outcome]:
            worst[key] = case
    return list(worst.values())


def _iter_cases(content: bytes) -> Iterator[JUnitCase]:
    """Parse the cases one by one, so that a large report lets other threads run."""
    suites: list[str] = []
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if element.tag == "testsuite":
            suites = [*suites, element.get("name", "")] if event == "start" else suites[:-1]
        elif element.tag == "testcase" and event == "end":
            yield _case(element, " > ".join(suites))
            element.clear()


def _case(element: ElementTree.Element, suite: str) -> JUnitCase:
    """Convert one JUnit `testcase` element to a case that passed, failed or was skipped."""
    classname, name = element.get("classname", ""), element.get("name", "?")
    case = JUnitCase(suite, classname, name, "pass", file=element.get("file", ""))
    skipped = element.find("skipped")
    fault = next((child for child in element if child.tag in ("failure", "error")), None)
    if skipped is not None and (fault is None or skipped.get("type") == "todo"):
        return case._replace(outcome="skip")
    printed = element.findtext("system-out", "")
    if fault is None and printed.startswith(_RUST_BEGINS) and _RUST_ENDS not in printed:
        # nextest goes by the status of a test's process, which the code can end with 0.
        return case._replace(outcome="fail", message="the process ended in the middle of this test")
    if fault is None:
        marks = {element.get(key, "").lower() for key in ("status", "result")}
        # Playwright lists an expected failure as a pass with this property.
        is_expected_to_fail = element.find("properties/property[@name='fail']") is not None
        return case._replace(outcome="skip") if marks & _NOT_RUN or is_expected_to_fail else case
    headline = fault.get("message", "")
    detail = (fault.text or printed).strip()
    # Vitest and Node name such a case after its file, and Surefire gives it no name.
    is_load_error = (
        not name
        or _LOAD_ERROR.search(f"{classname} {name} {headline[:40]}")
        or (_SCRIPT.fullmatch(name) and classname in (name, "test"))
    )
    message = detail if headline in detail else f"{headline}\n{detail}".strip()
    return case._replace(
        outcome="fail", message=message[:_KEPT_MESSAGE_CHARS], is_load_error=bool(is_load_error)
    )
