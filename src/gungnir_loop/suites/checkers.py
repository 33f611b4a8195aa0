"""Linters and type checkers, which a narrowed run passes over.

Behind `lint && tsc && vitest`, a run of two tests would cost the whole command. Starting the runner
alone is not safe, even if the earlier steps were seen to write nothing: a generator that is up to
date for the work has much to write for the old files, and a step may set a variable or start a
service. So the command runs as it is, and only the programs below end at once with status 0, when
their arguments show that they would write nothing and nobody is reading their output.

Each checker gets a script that decides so. A shim on the PATH asks it, and so do our hooks in Node
and Python, which see a checker that is started by its path, by `npm run` or by `python -m`.
The hook in Node also ends a package manager whose script would start nothing but such programs.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from gungnir_loop.runners import SuiteSetup
from gungnir_loop.suites.injection import shell_variables


class Checker(NamedTuple):
    program: str
    needs: Sequence[str] = ()
    """With any, it only checks when one of these words is among its arguments."""
    checks_types: bool = False


_CHECKERS = (
    *map(Checker, ("flake8", "pylint", "py_compile", "eslint", "oxlint", "stylelint")),
    *map(Checker, ("shellcheck", "staticcheck")),
    *(Checker(name, checks_types=True) for name in ("mypy", "pyright", "basedpyright")),
    *(Checker(name, ("--noEmit",), checks_types=True) for name in ("tsc", "vue-tsc", "tsgo")),
    Checker("ty", ("check",), checks_types=True),
    Checker("ruff", ("check", "--check")),
    Checker("black", ("--check",)),
    Checker("isort", ("--check", "--check-only")),
    Checker("prettier", ("--check", "-c")),
    Checker("biome", ("check", "lint", "ci")),
    Checker("golangci-lint", ("run",)),
    Checker("go", ("vet",)),
    Checker("cargo", ("clippy",)),
)
# It is given the checker's path and arguments, and exits 0 if the checker is to be passed over.
_DECIDE = """\
shopt -s extglob
program=$1; shift
# A program of the project's own may have the same name.
[[ $program != "$GUNGNIR_TEST_ROOT"/* || $program == */node_modules/* ||
  -f ${program%/*}/../pyvenv.cfg ]] || exit 1
{ [[ $(ls -Lid /dev/fd/9) == "$GUNGNIR_TEST_OUTPUT" ]]; } 9>&1 || exit 1
for word; do
  case $word in
    --fix* | --write* | --apply* | --add-noqa | --output?(-file)?(=*) | -[owb] | --build) exit 1 ;;
    --junit-xml* | --*-report* | --createstub | --init | --showConfig | false) exit 1 ;;
    run | test | generate) [[ -z $needs || $word == "$needs" ]] || exit 1 ;;
  esac
  [[ $word == @($needs) ]] && needs=
done
if [[ $needs == --noEmit ]]; then
  GUNGNIR_TEST_REPORTS= "$program" --showConfig "$@" 2>&1 | grep -q '"noEmit": true' && needs=
fi
[[ -z $needs ]] && : >>"$record"
"""
_NOTE_THE_OUTPUT = "{ export GUNGNIR_TEST_OUTPUT=$(ls -Lid /dev/fd/9); } 9>&1"
_RECORD = "skipped-a-checker"


def skip_checkers(setup: SuiteSetup, checks_types: bool) -> None:
    """Arrange for the command to pass over linters, and type checkers unless it `checks_types`."""
    folder = setup.folder / "checkers"
    folder.mkdir()
    setup.export("GUNGNIR_CHECKS_TYPES", "1" if checks_types else "")
    for checker in _CHECKERS:
        if checker.checks_types and checks_types:
            continue
        record = str(setup.folder / _RECORD)
        variables = shell_variables(needs="|".join(checker.needs), record=record)
        script = folder / checker.program
        script.write_text(variables + _DECIDE)
        ask = 'bash "$decide" "$real" "$@" && exit 0'
        setup.shim(checker.program, shell_variables(decide=str(script)) + ask)
    setup.command = f"{_NOTE_THE_OUTPUT}; {setup.command}"


def skipped_a_checker(setup: SuiteSetup) -> bool:
    """Return whether the run that has ended passed over any."""
    return (setup.folder / _RECORD).exists()


def starts_a_checker(words: Sequence[str]) -> bool:
    """Return whether one step of a command, split into words, starts a linter or type checker."""
    names = {PurePosixPath(word).name for word in words}
    return any(
        checker.program in names and (not checker.needs or not names.isdisjoint(checker.needs))
        for checker in _CHECKERS
    )
