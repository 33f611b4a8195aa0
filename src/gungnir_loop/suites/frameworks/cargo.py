"""`cargo test`, through what it prints: its JSON needs a nightly compiler."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import ClassVar

from gungnir_loop.runners import FAIL, PASS, SKIP, Case, Embedded, Runner, SuiteSetup
from gungnir_loop.suites.injection import shell_variables
from gungnir_loop.syntax.rust_tests import RustFile, assertions, bare

_LIST_EVERY_TEST = """\
words=() manifest=() command= previous=
for word; do
  [[ $previous == --manifest-path ]] && manifest=(--manifest-path "$word")
  case $word in
    -q | --quiet | --no-fail-fast | --nocapture | --no-capture | --color=*) continue ;;
    --no-run | -h | --help) command=other ;;
    --manifest-path=*) manifest=("$word") ;;
  esac
  words+=("$word")
  if [[ -z $command && $word != [-+]* && $previous != @(--config|--color|-Z|-C) ]]; then
    command=$word
    words+=(--no-fail-fast)
    [[ $* == *--message-format* ]] || words+=(--message-format=json-render-diagnostics)
  fi
  previous=$word
done
if [[ $command == test || $command == t ]]; then
  claim cargo
  "$real" locate-project --workspace "${manifest[@]}" >"$report" 2>/dev/null
  if [[ $names ]]; then
    [[ " $* " == *" -- "* ]] || words+=(--)
    words+=($names)
    echo '{"gungnir":"selected"}' >>"$report"
  fi
  export PROPTEST_DISABLE_FAILURE_PERSISTENCE=1
  shown() { grep -av '^{"reason":"'; }
  [[ $* == *--message-format* ]] && shown() { cat; }
  CARGO_TERM_QUIET=false CARGO_TERM_COLOR=never "$real" "${words[@]}" 2>&1 |
    tee -a "$report" | shown
  status=${PIPESTATUS[0]}
  # Cargo names each target that failed. One with a harness of its own has no test to forgive.
  targets=$(grep -acE '^error: (doc)?test failed' "$report")
  if [[ $goes_on ]] && ((targets && targets <= $(grep -ac '^test result: FAILED' "$report"))); then
    echo '{"gungnir":"forgiven"}' >>"$report"
    exit 0
  fi
  exit $status
fi"""
_TARGET = re.compile(
    r"^ +(?:Running (?:(unittests) )?(\S+\.rs)?.*/((\w+)-[\da-f]{16})\b.*|Doc-tests \S+)$",
    re.MULTILINE,
)
_ID = re.compile(r"[^\s:]+::([\w:#]+)(?: #\d+)?")
_NOTE = re.compile(r'^\{"gungnir":"(selected|forgiven)"\}$', re.MULTILINE)
_PLACES = re.compile(r'^\{"(?:root"|reason":"compiler-artifact").*\}$', re.MULTILINE)
_SUMMARY = re.compile(
    r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", re.MULTILINE
)
_RESULT = re.compile(r"^test (.+?) \.\.\. (ok$|FAILED$|ignored\b)?", re.MULTILINE)
_FAILURE = re.compile(
    r"^---- (.+) stdout ----\n((?:(?!---- |(?:failures|successes):$).*\n)*)", re.MULTILINE
)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\).*")
_KEPT_MESSAGE_CHARS = 1500


class CargoTest(Runner):
    name = "cargo"
    reports_its_end = True
    # Under `src`, a file of tests is a module that the code names.
    test_files: ClassVar = ("**/tests/**/*.rs", "!**/src/**/*.rs")
    support_files: ClassVar = ("**/.cargo/config", "**/.cargo/config.toml")

    def attach(self, setup: SuiteSetup) -> None:
        # No filter names a doctest or a whole target, so those ids have everything run.
        wanted = [_ID.fullmatch(test) for test in setup.only or ()]
        names = " ".join(sorted({found[1] for found in wanted if found})) if all(wanted) else ""
        setup.shim("cargo", shell_variables(names=names, goes_on=setup.goes_on) + _LIST_EVERY_TEST)

    def read(self, report: str) -> Iterator[Case]:
        """Yield the test cases in Cargo's output, and an end mark if every target finished."""
        _, *parts = _TARGET.split(report)
        folders = _member_folders(report.partition('{"reason":"build-finished"')[0])
        finished, read = True, 0
        for unit, source, file, binary, printed in zip(*[iter(parts)] * 5, strict=True):
            target = binary if unit or not source else source
            prefix = "" if binary is None else f"{'' if unit else folders.get(file, '')}{target}::"
            cases = list(_cases(printed, prefix, is_embedded=bool(unit)))
            read += len(cases)
            yield from cases
            if prefix and "\nrunning " in printed and "\ntest result: " not in printed:
                finished, ending = False, printed.strip()[-_KEPT_MESSAGE_CHARS:]
                yield Case(prefix[:-2], FAIL, message=ending, covers=prefix)
        yield from (Case("", note) for note in _NOTE.findall(report))
        if finished:
            counts = _SUMMARY.findall(_FAILURE.sub("", report))
            # A test may print results of its own, as trybuild does.
            total = max(read, sum(int(count) for summary in counts for count in summary))
            yield Case("", "ended", total=total if counts or "\nrunning " not in report else None)

    def may_embed(self, path: str) -> bool:
        return path.endswith(".rs")

    def embedded_in(self, path: str, text: str) -> Embedded:
        file, module = RustFile.of(text), _module_of(path)
        sources = {"::".join([*module, name]): each for name, each in file.test_functions().items()}
        if test_code := file.test_code():
            sources[path] = "\n".join(test_code)  # An edit to a test's helper is no change of code.
        sources |= _doctests(path, file)
        return Embedded(
            "" if _holds_only_tests(path) else bare(file.code()),
            {key: bare(each) for key, each in sources.items()},
            {key: assertions(each) for key, each in sources.items()},
        )

    def graft(self, path: str, old: str, new: str) -> str | None:
        """Return the old code with the new tests. A new module is declared, for its tests."""
        if _holds_only_tests(path):
            return new
        was, now = RustFile.of(old), RustFile.of(new)
        code, new_code = was.code(), RustFile.of(now.code())
        declared = RustFile.of(code).declared_modules()
        added = [] if old else new_code.standard_imports()  # Tests may use them through `super`.
        added += [f"mod {name};" for name in new_code.declared_modules() if name not in declared]
        added += now.test_code()
        known = {(each.item, bare(each.examples)) for each in was.doc_comments()}
        for number, comment in enumerate(now.doc_comments()):
            (item, text), examples = comment, bare(comment.examples)
            if not examples or (item, examples) in known:
                continue
            if name := item or "".join(_module_of(path)[-1:]):
                added.append(
                    f"mod grafted_{number} {{\n{text.replace('//!', '///')}fn {name}() {{}} }}"
                )
            else:
                code = f"{text}\n{code}"
        return "\n".join([code, *(f"#[allow(warnings)]\n{each}" for each in added), ""])


def _member_folders(built: str) -> dict[str, str]:
    """Map the name of each test's program to its crate's folder in a workspace, with a slash."""
    root, folders = PurePosixPath(), {}
    for place in map(json.loads, _PLACES.findall(built)):
        if "root" in place:
            root = PurePosixPath(place["root"]).parent
        elif place.get("executable") and place["target"]["kind"] in (
            ["test"],
            ["bench"],
            ["example"],
        ):
            folder = PurePosixPath(place["manifest_path"]).parent
            if root in folder.parents:
                folders[PurePosixPath(place["executable"]).name] = f"{folder.relative_to(root)}/"
    return folders


def _cases(printed: str, prefix: str, is_embedded: bool) -> Iterator[Case]:
    """Yield a case for each test and doc example in the output of one test binary."""
    messages = dict(_FAILURE.findall(printed))
    results = _RESULT.findall(_FAILURE.sub("", printed))
    has_ended = "\ntest result: " in printed
    for name, word in sorted(results, key=_line_number):
        name = name.removesuffix(" - should panic")
        # What a test's own child process prints may come between the name and the word.
        failed = word == "FAILED" or (not word and (f"\n    {name}\n" in printed or not has_ended))
        outcome = FAIL if failed else SKIP if word == "ignored" else PASS
        message = messages.get(name, "").strip()[:_KEPT_MESSAGE_CHARS] if failed else ""
        if doctest := _DOCTEST.fullmatch(name):  # its line number moves with every edit
            file, item = doctest[1], doctest[2]
            key = _doctest_key(file, re.sub(r"<.*>", "", item).rpartition("::")[2])
            yield Case(f"{file} - {item}".removesuffix(" - "), outcome, "", message, embedded=key)
        else:
            yield Case(prefix + name, outcome, "", message, embedded=name if is_embedded else "")


def _line_number(result: tuple[str, str]) -> int:
    doctest = _DOCTEST.fullmatch(result[0])
    return int(doctest[3]) if doctest else 0


def _doctests(path: str, file: RustFile) -> dict[str, str]:
    """Return the code of the file's doc examples, by their keys."""
    found: dict[str, str] = {}
    for comment in file.doc_comments():
        if comment.examples:
            key = _doctest_key(path, comment.item or "".join(_module_of(path)[-1:]))
            found[key] = found.get(key, "") + comment.examples
    return found


def _doctest_key(file: str, name: str) -> str:
    return f"{PurePosixPath(file).name} - {name}"


def _module_of(path: str) -> list[str]:
    parts = f"/{path}".removesuffix(".rs").rpartition("/src/")[2].strip("/").split("/")
    parts = parts[2:] if parts[0] == "bin" else parts
    return [part for part in parts if part not in ("lib", "main", "mod")]


def _holds_only_tests(path: str) -> bool:
    return not {"test", "tests"}.isdisjoint(_module_of(path))
