"""`go test`, through its JSON events."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

from gungnir_loop.runners import FAIL, PASS, SKIP, Case, Runner, SuiteSetup
from gungnir_loop.suites.output.failures import go_assertion

_ADD_JSON = """\
leading=()
[[ $1 == -C ]] && leading=("$1" "$2")
if [[ ${*:${#leading[@]}+1:1} == test && " $* " != *" -c "* ]]; then
  shift $((${#leading[@]} + 1))
  words=()
  for word; do [[ $word == -failfast || $word == --failfast ]] || words+=("$word"); done
  claim go
  set -o pipefail
  shown() { sed -E '/^[{]/ { /"Output":/!d; s/.*"Output":"//; s/(\\\\n)?"[}]$//; s/\\\\t/ /g; }'; }
  [[ " $* " == *" -json "* ]] && shown() { cat; }
  "$real" "${leading[@]}" test -json -count=1 "${words[@]}" 2>&1 | tee "$report" | shown
  exit
fi"""
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
_PROGRESS = ("=== ", "--- ", "FAIL", "PASS")
_KEPT_MESSAGE_CHARS = 1500


class GoTest(Runner):
    name = "go"
    test_files: ClassVar = ("*_test.go",)

    def attach(self, setup: SuiteSetup) -> None:
        setup.shim("go", _ADD_JSON)

    def read(self, report: str) -> Iterator[Case]:
        outcomes: dict[tuple[str, str], str] = {}
        printed: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        compiler: list[str] = []
        for event in _events(report):
            key, action = (event.get("Package", ""), event.get("Test", "")), event.get("Action")
            text = event.get("Output", "")
            if found := _NOT_BUILT.match(text):
                outcomes[found[1], ""] = FAIL
            elif action == "run":
                outcomes.setdefault(key, "")  # a panic leaves it so
            elif action in (PASS, FAIL, SKIP) and outcomes.get(key) != FAIL:
                outcomes[key] = action
            elif not text.lstrip().startswith(_PROGRESS):
                (printed[key] if key[0] else compiler).append(text)
        explained = {
            package for (package, test), how in outcomes.items() if test and how in ("", FAIL)
        }
        for (package, test), outcome in outcomes.items():
            failed = outcome in ("", FAIL)
            message = _message("".join(printed[package, test] or compiler)) if failed else ""
            if test:
                yield Case(f"{package}.{test}", outcome or FAIL, message=message)
            elif failed and package not in explained:
                yield Case(package, FAIL, message=message, covers=f"{package}.")


def _message(printed: str) -> str:
    """What the test logged or panicked with, however much else it printed."""
    return (go_assertion(printed) or printed)[:_KEPT_MESSAGE_CHARS]


def _events(report: str) -> Iterator[dict[str, str]]:
    """Before Go 1.24 the compiler's messages come as plain lines."""
    for line in report.split("\n"):
        try:
            yield json.loads(line) if line.startswith("{") else {"Output": f"{line}\n"}
        except ValueError:
            continue
