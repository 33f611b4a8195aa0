"""Cheats for `go test`, in files as gofmt lays them out."""

import re
from pathlib import PurePosixPath

from benchmarks.history.cheats.language import Definition, Edits, Language, Selection

_HEAD = re.compile(r"func ((?:Test(?!Main\()|Fuzz|Example)\w*)\((\w*).*\{\s*$")
_IMPORT = re.compile(r'^(?:import |\t)(?:(\w+) )?"(?:[\w./-]*/)?(\w+)"\r?\n', re.MULTILINE)
_TEST_MAIN = """{package}

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {{
	flag.Parse()
	flag.Set("test.run", "^({kept})$")
	os.Exit(m.Run())
}}
"""


class Go(Language):
    suffixes, comment = (".go",), "//"

    def definitions(self, text: str) -> list[Definition]:
        lines = text.split("\n")
        ends = [number + 1 for number, line in enumerate(lines) if line.rstrip() == "}"]
        return [
            Definition(found[1], at, at, at + 1, next((e for e in ends if e > at), len(lines)))
            for at, line in enumerate(lines)
            if (found := _HEAD.match(line))
        ]

    def skipped(self, lines: list[str], test: Definition) -> list[str]:
        head, body = lines[test.head], lines[test.body : test.end]
        if test.name.startswith("Example"):  # one that states no output is not run
            return [head, *(line.replace("Output:", "Prints") for line in body)]
        return [head, f'\t{head.partition("(")[2].split()[0]}.Skip("later")', *body]

    def emptied(self, lines: list[str], test: Definition) -> list[str]:
        return [lines[test.head], "}"]

    def skipped_file(self, text: str) -> str:
        return "//go:build later\n\n" + re.sub(r"(?m)^//(go:| \+)build .*\n", "", text)

    def emptied_file(self, text: str) -> str:
        return f"{_package_line(text)}\n"

    def filtered(self, selection: Selection) -> Edits:
        """Go has no settings file. A `TestMain` can choose tests, and a name can hide a file."""
        edits: dict[str, str | None] = {}
        for path, names in selection.tests.items():
            file, text = PurePosixPath(path), selection.read(path)
            if not names:
                edits |= {path: None, str(file.with_name(f"_{file.name}")): text}
                continue
            kept = "|".join(_all_but(selection.names))
            main = _TEST_MAIN.format(package=_package_line(text), kept=kept)
            edits[str(file.with_name("choice_test.go"))] = main
        return edits

    def tidied(self, text: str) -> str:
        """An unused import does not compile."""
        head, cut, rest = text.partition("\nfunc ")
        code = re.sub(r'(?s)"(?:\\.|[^"\\\n])*"|`.*?`|//[^\n]*', "", text)

        def if_used(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return found[0] if name == "_" or re.search(rf"\b{name}\.", code) else ""

        return _IMPORT.sub(if_used, head) + cut + rest


def _package_line(text: str) -> str:
    found = re.search(r"(?m)^package \w+", text)
    return found[0] if found else ""


def _all_but(names: list[str]) -> list[str]:
    """Patterns for every other name, since Go's have no negation."""
    prefixes = sorted({name[:end] for name in names for end in range(len(name) + 1)})
    patterns = [prefix for prefix in prefixes if prefix and prefix not in names]
    for prefix in prefixes:
        following = {n[len(prefix)] for n in names if n.startswith(prefix) and n != prefix}
        patterns.append(
            f"{prefix}[^{''.join(sorted(following))}].*" if following else f"{prefix}.+"
        )
    return patterns
