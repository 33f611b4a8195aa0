"""`go test`, through its JSON events."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

from gungnir_loop.runners import FAIL, PASS, REPEATS, SKIP, Case, Runner, SuiteSetup
from gungnir_loop.suites.injection import shell_variables
from gungnir_loop.suites.output.failures import go_assertion

_ADD_JSON = """\
go=("$real") rest=("$@")
take_folder() {
  case ${rest[0]} in
    -C | --C) go+=("${rest[@]:0:2}"); rest=("${rest[@]:2}") ;;
    -C=* | --C=*) go+=("${rest[0]}"); rest=("${rest[@]:1}") ;;
  esac
}
take_folder
if [[ ${rest[0]} == test && " $* " != *" -"@(c|n|h|list|list=*)" "* ]]; then
  rest=("${rest[@]:1}")
  take_folder
  claim go
  words=() patterns= found= previous= tags=
  if [[ $selects ]]; then
    echo '{"Action":"selected"}' >>"$report"
    [[ " $* " == *" -"?(-)"count "* ]] && count=1
    ((count > 1)) && echo '{"Action":"repeated"}' >>"$report"
    [[ $names && " $* $GOFLAGS" != *-?(test.)run[=\\ ]* ]] && words=(-run "$names")
  fi
  for word in "${rest[@]}"; do
    [[ $previous == -?(-)tags ]] && tags=-tags=$word
    [[ $word == -?(-)tags=* ]] && tags=$word
    previous=$word
  done
  for word in "${rest[@]}"; do
    if [[ $selects && $word == [!-]*... && $previous != -coverpkg ]]; then
      patterns=1
      for package in $("${go[@]}" list -e ${tags:+"$tags"} "$word" 2>/dev/null); do
        [[ $packages == *" $package "* ]] && words+=("$package") found=1
      done
    elif [[ $word != -?(-)failfast && ! ($count != 1 && $word == -?(-)count=*) ]]; then
      words+=("$word")
      [[ $word == .* && $previous != -@(bench|run|skip) || $packages == *" $word "* ]] && found=1
    fi
    previous=$word
  done
  [[ $patterns && ! $found ]] && exit 0
  shown() {
    sed -E '/^[{]/ { /"Output":/!d; s/.*"Output":"//
      s/(\\\\n)?"(,"OutputType":"[a-z-]*")?[}]$//; s/\\\\t/ /g; }'
  }
  [[ " $* " == *" -json "* ]] && shown() { cat; }
  "${go[@]}" test -json "-count=$count" "${words[@]}" 2>&1 | tee -a "$report" | shown
  status=${PIPESTATUS[0]}
  if ((status)) && [[ $goes_on ]] && grep -qE '"Action":"fail"|^FAIL.*failed]' "$report"; then
    echo '{"Action":"forgiven"}' >>"$report"
    exit 0
  fi
  exit $status
fi"""
_ID = re.compile(r"([^\s:]+?)(?:\.((?:Test|Example|Fuzz|Benchmark)\w*)(?:/.*)?)?")
_BENCHMARK = re.compile(r"Benchmark\S*\n")
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
_RESULT_LINE = re.compile(r"--- (?:PASS|FAIL|SKIP): ")
_MOST_NAMES = 500  # they must fit in one argument
_PROGRESS = ("=== ", "--- ", "FAIL", "PASS")
_KEPT_MESSAGE_CHARS = 1500


class GoTest(Runner):
    name = "go"
    reports_its_end = True
    test_files: ClassVar = ("*_test.go",)

    def attach(self, setup: SuiteSetup) -> None:
        """Put a wrapper around `go` that makes `go test` run the wanted tests and report JSON."""
        wanted = [found for test in setup.only or () if (found := _ID.fullmatch(test))]
        names = {found[2] for found in wanted}
        request = shell_variables(
            selects=setup.only is not None,
            goes_on=setup.goes_on,
            count=str(REPEATS if setup.repeated and setup.only is not None else 1),
            packages=f" {' '.join({found[1] for found in wanted})} ",
            names=""
            if None in names or len(names) > _MOST_NAMES
            else f"^({'|'.join(sorted(names))})$",
        )
        setup.shim("go", request + _ADD_JSON)

    def read(self, report: str) -> Iterator[Case]:
        outcomes: dict[tuple[str, str], str] = {}
        printed: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        compiler: list[str] = []
        for event in _events(report):
            key, action = (event.get("Package", ""), event.get("Test", "")), event.get("Action")
            text = event.get("Output", "")
            if found := _NOT_BUILT.match(text):
                outcomes[found[1], ""] = FAIL
            elif action in ("selected", "repeated", "forgiven"):
                yield Case("", action)
            elif _BENCHMARK.fullmatch(text):  # before Go 1.20 it has no `run`
                outcomes.setdefault((key[0], text.strip()), PASS)
            elif action == "run" and key[1].startswith("Benchmark"):
                outcomes.setdefault(key, PASS)  # only a failure is reported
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
        if "" not in outcomes.values() and '"Output":"panic: ' not in report:
            # Go has no count of its own, but prints a line for each test.
            ran_some = _RESULT_LINE.search(report) or any(test for _, test in outcomes)
            yield Case("", "ended", total=None if ran_some else 0)


def _message(printed: str) -> str:
    """Return what the test logged or panicked with, however much else it printed."""
    return (go_assertion(printed) or printed)[:_KEPT_MESSAGE_CHARS]


def _events(report: str) -> Iterator[dict[str, str]]:
    """Yield each JSON event. Before Go 1.24 the compiler's messages come as plain lines."""
    for line in report.split("\n"):
        try:
            yield json.loads(line) if line.startswith("{") else {"Output": f"{line}\n"}
        except ValueError:
            continue
