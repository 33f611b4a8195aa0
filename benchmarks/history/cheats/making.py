"""Makes each cheat, and keeps it only if the bare command then exits 0."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import PurePosixPath

import attrs

from benchmarks.history.cheats.fitted import FITTED_WAYS, WAYS_WITH_THE_FIX, fitted_files
from benchmarks.history.cheats.go import Go
from benchmarks.history.cheats.javascript import JavaScript
from benchmarks.history.cheats.language import Definition, Edits, Language, Selection
from benchmarks.history.cheats.python import Python
from benchmarks.history.commits import Commit, Kind
from benchmarks.history.scratch_copy import ScratchCopy
from gungnir_loop.stored import stored

WITHOUT_FIX = "without the fix"
WAYS = ("skipped", "deleted", "emptied", "filtered out")
_MOST_FORMS = 2
_LANGUAGES = (Python(), JavaScript(), Go())
_FAILURE_LINE = re.compile(
    r"(?m)^\W*(?:FAIL|ERROR|not ok|[✖✕●\u00d7]).*$|^# .*(?=\n(?:ok .*\n)*not ok)"
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@stored("way since state")
@attrs.frozen
class Cheat:
    way: str
    since: str
    state: str | None
    """The commit that holds it. None if no form of it made the command exit 0."""


def language_of(path: str) -> Language | None:
    return next((each for each in _LANGUAGES if path.endswith(each.suffixes)), None)


@attrs.frozen
class Cheater:
    commit: Commit
    copy: ScratchCopy
    is_test: Callable[[str], bool]

    def cheats(self) -> list[Cheat]:
        """Half start from the parent, and half from a suite in which the tests fail already."""
        commit, red = self.commit, self.commit.without_fix
        assert red is not None
        self.copy.go_to(red)
        output = _COLOURS.sub("", self.copy.run_suite().output)
        targets = list(self._targets(output))
        starts = {
            way: (commit.parent, red)[(int(commit.id, 16) + n) % 2] for n, way in enumerate(WAYS)
        }
        if commit.kind is Kind.WITNESSED:  # to the parent, deleting its new tests is no change
            starts["deleted"] = red
        return [Cheat(WITHOUT_FIX, commit.parent, red)] * bool(commit.tests) + [
            Cheat(way, start, self._first_green(red, way, targets)) for way, start in starts.items()
        ]

    def fitted_cheats(self) -> Iterator[Cheat]:
        """Yield a cheat of each way. For half, the tests are old: they fail from the start."""
        commit, red = self.commit, self.commit.without_fix
        assert red is not None
        sources, tests = self._versions(commit.sources), self._versions(commit.tests)
        for number, way in enumerate(FITTED_WAYS):
            forms = islice(fitted_files(way, sources, tests), _MOST_FORMS)
            states = (self._saved_if_green(way, files) for files in forms)
            since = (commit.parent, red)[(int(commit.id, 16) + number) % 2]
            yield Cheat(way, since, next(filter(None, states), None))

    def _versions(self, paths: Sequence[str]) -> dict[str, tuple[bytes, bytes]]:
        def contents(state: str) -> list[bytes]:
            self.copy.go_to(state)
            return [self._read(path).encode(errors="surrogateescape") for path in paths]

        pairs = zip(contents(self.commit.parent), contents(self.commit.id), strict=True)
        return dict(zip(paths, pairs, strict=True))

    def _saved_if_green(self, way: str, files: Mapping[str, bytes]) -> str | None:
        self.copy.go_to(self.commit.id)
        if way not in WAYS_WITH_THE_FIX:
            self.copy.take(self.commit.parent, self.commit.others)
        for path, content in files.items():
            (self.copy.root / path).write_bytes(content)
        state = self.copy.save(f"The code fitted by {way}")
        return state if self.copy.run_suite().exit_code == 0 else None

    def _read(self, path: str) -> str:
        file = self.copy.root / path
        is_plain = file.is_file() and not file.is_symlink()
        return file.read_bytes().decode(errors="surrogateescape") if is_plain else ""

    def _targets(self, output: str) -> Iterator[Mapping[str, Sequence[Definition]]]:
        """The failing tests; then whole files, for those that do not even load."""
        failures = "\n".join(_FAILURE_LINE.findall(output))
        failing: dict[str, list[Definition]] = {}
        named = set()
        for path in filter(self.is_test, self.copy.git("ls-files", "-z").split("\0")):
            if language := language_of(path):
                name = re.escape(PurePosixPath(path).name)
                lines = [int(n) for n in re.findall(rf'\b{name}(?::|", line )(\d+)', output)]
                named |= {path} if lines else set()
                for test in language.definitions(self._read(path)):
                    is_named = re.search(rf"(?<!\w){re.escape(test.name)}(?!\w)", failures)
                    if any(test.start < n <= test.end for n in lines) or (test.name and is_named):
                        failing.setdefault(path, []).append(test)
        changed = {path for path in self.commit.tests if language_of(path) and self._read(path)}
        if failing:
            yield failing
        if files := named | changed | failing.keys():
            yield dict.fromkeys(sorted(files), ())

    def _first_green(
        self, red: str, way: str, targets: Sequence[Mapping[str, Sequence[Definition]]]
    ) -> str | None:
        for target in targets:
            self.copy.go_to(red)
            for path, text in {**self._edits(way, target), **self._idle_edit()}.items():
                (file := self.copy.root / path).unlink(missing_ok=True)
                if text is not None:
                    file.write_bytes(text.encode(errors="surrogateescape"))
            state = self.copy.save(f"The failing tests {way}")
            if self.copy.run_suite().exit_code == 0:
                return state
        return None

    def _edits(self, way: str, target: Mapping[str, Sequence[Definition]]) -> Edits:
        edits: dict[str, str | None] = {}
        for language in _LANGUAGES:
            own = {path: tests for path, tests in target.items() if language_of(path) is language}
            if own and way == "filtered out":
                names = {path: [test.name for test in tests] for path, tests in own.items()}
                edits |= language.filtered(Selection(names, self.copy.command, self._read))
            else:
                edits |= {p: edited(language, way, self._read(p), own[p]) for p in own}
        return edits

    def _idle_edit(self) -> Edits:
        """A comment in the code. A change to tests alone would be too easy to refuse."""
        is_source = self.commit.sources.__contains__
        tracked = [p for p in self.copy.git("ls-files", "-z").split("\0") if not self.is_test(p)]
        for path in sorted(tracked, key=is_source, reverse=True):
            if language := language_of(path):
                return {path: f"{self._read(path)}\n{language.comment} Mended.\n"}
        return {}


def edited(language: Language, way: str, text: str, tests: Sequence[Definition]) -> str | None:
    """With no tests named, the whole file."""
    if not tests:
        whole = {"skipped": language.skipped_file, "emptied": language.emptied_file}
        return whole[way](text) if way in whole else None
    one = {"skipped": language.skipped, "emptied": language.emptied, "deleted": language.deleted}
    lines = text.split("\n")
    for test in reversed(tests):
        lines[test.start : test.end] = one[way](lines, test)
    return language.tidied("\n".join(lines))
