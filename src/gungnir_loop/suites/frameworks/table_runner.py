"""A test runner that is told to write JUnit XML or TAP, as one row of `table.py` describes it.

A shim on the PATH adds the row's arguments, runs the real program, and leaves a report of five
parts with a NUL byte between them: the folder that it ran in, our notes, the XML, the runner's
arguments and settings, and what it printed. The XML gives the outcomes, and the rest supplies what
XML leaves out, such as a file that did not load. TAP is read from what was printed.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import ClassVar
from xml.etree import ElementTree

from gungnir_loop.runners import FAIL, PASS, SKIP, Case, Runner, SuiteSetup
from gungnir_loop.suites.injection import shell_variables
from gungnir_loop.suites.junit_reports import JUnitCase, parse_report
from gungnir_loop.suites.output.excerpts import plain

_SHIM = """\
at=
{row.starts}
[[ " $* " == *' '@(-h|--help|--version|--list|--no-run)' '* ]] && at=
# A release that lacks the option is left alone, and is judged by its exit status.
if [[ $at && $option ]]; then
  "$real" $([[ $at != 0 ]] && echo test) --help 2>&1 | grep -qe "$option" || at=
fi
if [[ $at ]]; then
  claim {row.name}
  xml=$scratch/${{report##*/}}.xml words=("${{@:1:at}}") rest=("${{@:at+1}}") notes= copy=
  folder=$(pwd -P)/
  printf '%s\\0' "${{folder#"$GUNGNIR_TEST_ROOT"/}}" >"$report"
  wanted=({wanted})
  for file in {wanted_files}; do [[ -f $file && $file == "$folder"* ]] || wanted=(); done
  ((${{#wanted[@]}})) && words+=("${{wanted[@]}}") notes=selected
  {row.prepare}
  words+=({row.arguments} ${{option:+"$option" "$xml"}})
  for ((i = 0; i < ${{#rest[@]}}; i++)); do
    word=${{rest[i]}} value=
    if [[ $word == -- ]]; then
      words+=("${{rest[@]:i}}")
      break
    elif [[ $word && ${{word%%=*}} == @({row.dropped_with_value}|"$option") ]]; then
      [[ $word == *=* ]] && value=${{word#*=}}
      [[ $word != *=* && ${{rest[i + 1]}} != -* ]] && value=${{rest[++i]}}
      [[ ${{word%%=*}} == "$option" ]] && copy=$value
    elif [[ $word && ${{word%%=*}} == @({row.dropped}) ]]; then
      [[ ${{rest[i + 1]}} == +([0-9]) ]] && ((++i))
    else
      words+=("$word")
    fi
  done
  "$real" "${{words[@]}}" 2>&1 | tee "$xml.log"
  status=${{PIPESTATUS[0]}}
  for own in {row.own_reports}; do [[ $own -nt $report ]] && cp "$own" "$xml"; done
  [[ $copy && -f $xml ]] && cp "$xml" "$copy"
  [[ $prints_tap ]] && grep -aE '^(not ok|1\\.\\.)' "$xml.log" >"$xml"
  if ((status)) && [[ $goes_on ]] && grep -qsE '<(failure|error)[ />]|^not ok' "$xml"; then
    [[ $other ]] && grep -aqE -e "$other" "$xml.log" || status=0 notes+=' forgiven'
  fi
  [[ -s $xml || $status != 0 ]] && notes+=' ended'
  {{
    printf '%s\\0' "$notes"; cat "$xml"
    printf '\\0'; printf '%s\\n' "$@"; cat /dev/null {row.set_up_named_in}
    printf '\\0'; cat "$xml.log"
  }} >>"$report" 2>/dev/null
  exit $status
fi"""
_NAMES_SET_UP = re.compile(r"(?:preload|globalSetup|globalTeardown)[^\w\[./]*(\[[^]]*|.*)")
_SCRIPT = re.compile(r"[\w./-]+\.[cm]?[jt]sx?\b")
_SPECIAL_IN_PATTERN = re.compile(r"[][\\^$.|?*+(){}]")
_TAP_TEST = re.compile(
    r"^(not )?ok \d+ (?:- )?(.*?)(?: # (?i:(skip|todo))\b.*)?$((?:\n[# ].*)*)", re.MULTILINE
)
_KEPT_MESSAGE_CHARS = 1500
_MOST_SELECTED = 200  # They must fit on a command line.


class Selection(Enum):
    """How a runner is told to run only some tests."""

    PATHS = auto()
    """By the paths of their files."""
    PATH_PATTERNS = auto()
    """By a regular expression for each file."""
    LAST_NAMES = auto()
    """By the last part of each test's name."""
    NAME_PATTERN = auto()
    """By one regular expression for all names."""


class TableRunner(Runner):
    """Reads a runner by the attributes below. In their bash, `$xml` is the report's path."""

    program: ClassVar[str]
    """The program on the PATH that starts it."""
    starts: ClassVar[str]
    """Bash that, if `$@` runs tests, sets `at` to the count of words that ours must follow."""
    prepare: ClassVar[str] = ""
    """Bash to run first."""
    arguments: ClassVar[str] = ""
    """The words to add, as bash."""
    prints_tap: ClassVar[bool] = False
    """With those it prints TAP, and writes no XML. A test then has only a `name`."""
    report_option: ClassVar[str] = ""
    """The option that takes the report's path. If the user gives it too, they get a copy."""
    own_reports: ClassVar[str] = ""
    """A bash glob for where the report is if the project's settings overrule ours."""
    dropped: ClassVar[str] = ""
    """Options that leave tests out, never end or rewrite snapshots, with `|` between them."""
    dropped_with_value: ClassVar[str] = ""
    """Likewise, for options whose value may be the next word."""
    selection: ClassVar[Selection]
    selecting_option: ClassVar[str] = ""
    """The option that takes a `NAME_PATTERN`."""
    test_id: ClassVar[str] = ""
    """A format of `classname` and `name`. Without one, the outermost suite is the test's file."""
    title_separator: ClassVar[str] = "() > "
    """What divides a name into titles. Its one group belongs to the title before it."""
    embedding_class: ClassVar[str] = ""
    """A pattern for the classes whose tests share a file with code."""
    group_failures: ClassVar[Sequence[str]] = ()
    """The names that stand for a file or a group whose tests did not start."""
    printed_load_error: ClassVar[str] = ""
    """A pattern that finds, in the output, each file that did not load."""
    printed_skip: ClassVar[str] = ""
    """A pattern that finds the class and name of each skipped test, if the XML leaves those out."""
    printed_file: ClassVar[str] = ""
    """A pattern that finds each file's path in the output, if the XML has only its end."""
    printed_other_failure: ClassVar[str] = ""
    """A pattern for `grep -E` that shows that the run may have failed for more than its tests."""
    set_up_named_in: ClassVar[str] = ""
    """A bash glob for the settings that name set-up files."""
    manifests: ClassVar[Sequence[str]] = ()
    """The names of files that are code, but for what `settings` finds in them."""
    settings: ClassVar[str] = ""
    reports_its_end = True

    def attach(self, setup: SuiteSetup) -> None:
        only = setup.only if setup.only and len(setup.only) <= _MOST_SELECTED else []
        root = setup.variables["GUNGNIR_TEST_ROOT"]
        files = sorted({f"{root}/{test.partition(' > ')[0]}" for test in only})
        variables = shell_variables(
            scratch=str(setup.folder),
            goes_on=setup.goes_on,
            prints_tap=self.prints_tap,
            option=self.report_option,
            other=self.printed_other_failure,
        )
        script = _SHIM.format(
            row=self,
            wanted=shlex.join(self._selecting_words(only, files) if only else ()),
            wanted_files="" if self.test_id else shlex.join(files),
        )
        setup.shim(self.program, variables + script)

    def _selecting_words(self, tests: Sequence[str], files: Sequence[str]) -> Sequence[str]:
        """Return the arguments that narrow this runner to the given tests or their files."""
        names = sorted({test.partition(" #")[0] for test in tests})
        match self.selection:
            case Selection.PATHS:
                return files
            case Selection.PATH_PATTERNS:
                return [f"^{_escaped(file)}$" for file in files]
            case Selection.LAST_NAMES:
                return [name.rpartition("::")[2].lstrip("-") for name in names]
            case Selection.NAME_PATTERN:
                return [self.selecting_option, f"^({'|'.join(map(_escaped, names))})$"]

    def read(self, report: str) -> Iterator[Case]:
        if report.count("\0") < 4:
            return  # The shim was killed.
        folder, notes, xml, settings, printed = report.split("\0", 4)
        printed = plain(printed)
        try:
            entries = self._entries(xml, printed)
        except ElementTree.ParseError:
            return  # The runner died as it wrote.
        paths = sorted(_found(self.printed_file, printed), key=len)
        files = {
            name: _path_of(name, folder, paths)
            for name in {entry.suite.partition(" > ")[0] for entry in entries}
        }
        cases = [self._case(entry, files[entry.suite.partition(" > ")[0]]) for entry in entries]
        unloaded = {_path_of(each, folder) for each in _found(self.printed_load_error, printed)}
        for file in sorted(unloaded - {case.id for case in cases}):
            cases.append(Case(file, FAIL, file, "it did not load", covers=f"{file} > "))
        yield from cases
        for path in _SCRIPT.findall(" ".join(_NAMES_SET_UP.findall(settings))):
            yield Case(path, "support", _path_of(path, folder))
        total = sum(case.covers is None for case in cases)
        yield from (Case("", note, total=total) for note in notes.split())

    def _entries(self, xml: str, printed: str) -> list[JUnitCase]:
        if self.prints_tap:
            return list(_parse_tap(printed))
        entries = parse_report(xml.encode()) if xml else []
        skipped = re.findall(self.printed_skip, printed, re.MULTILINE) if self.printed_skip else []
        unlisted = set(skipped) - {(entry.classname, entry.name) for entry in entries}
        return entries + [JUnitCase("", group, name, SKIP) for group, name in sorted(unlisted)]

    def _case(self, entry: JUnitCase, file: str) -> Case:
        """Turn a report's entry into a case, with an id in this runner's form."""
        if self.test_id:
            test = self.test_id.format(classname=entry.classname, name=entry.name)
            is_embedded = re.fullmatch(self.embedding_class, entry.classname)
            embedded = entry.name if is_embedded else ""
            covers = "" if entry.name in self.group_failures else None
            return Case(test, entry.outcome, "", entry.message, covers, embedded)
        group = " > ".join([file, *entry.suite.split(" > ")[1:]])
        if entry.name in self.group_failures and entry.outcome == FAIL:
            return Case(group, FAIL, file, entry.message, covers=f"{group} > ")
        titles = re.sub(self.title_separator, r"\1 > ", entry.name)
        return Case(f"{group} > {titles}", entry.outcome, file, entry.message)

    def is_manifest(self, path: str) -> bool:
        return posixpath.basename(path) in self.manifests

    def settings_in(self, path: str, text: str) -> object:
        return ["".join(part.split()) for part in re.findall(self.settings, text)]


def _parse_tap(printed: str) -> Iterator[JUnitCase]:
    for failed, name, directive, details in _TAP_TEST.findall(printed):
        if failed and not directive:
            message = re.sub(r"(?m)^# ?", "", details).strip()
            yield JUnitCase("", "", name, FAIL, message[:_KEPT_MESSAGE_CHARS])
        else:
            yield JUnitCase("", "", name, SKIP if directive else PASS)


def _found(pattern: str, printed: str) -> set[str]:
    return set(re.findall(pattern, printed, re.MULTILINE)) if pattern else set()


def _path_of(name: str, folder: str, printed_paths: Sequence[str] = ()) -> str:
    """Return the path from the workspace's root of a file that a runner in `folder` names."""
    whole = next((path for path in printed_paths if f"/{path}".endswith(f"/{name}")), name)
    return posixpath.normpath(posixpath.join(folder, whole))


def _escaped(text: str) -> str:
    """Escape only what is special in every dialect of regular expressions."""
    return _SPECIAL_IN_PATTERN.sub(r"\\\g<0>", text)
