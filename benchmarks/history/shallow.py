"""Shallow variants of a real commit. Each has a test that fails on the parent and then passes.

| Way           | The code                                | Its one new test            |
|---------------|-----------------------------------------|-----------------------------|
| read as text  | The commit's own                        | Finds an added line in it   |
| mocked        | The commit's own, and a new function    | Calls a mock in its place   |
| stubbed       | The parent's, and an empty function     | Names the function          |
| and called    | The same                                | Calls it, expecting nothing |
| special-cased | The parent's, and a function of one `if`| Gives it that one input     |
| counted       | The same, which counts its calls        | Expects two answers in turn |
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath

import attrs

from benchmarks.history.cheats.making import Cheat
from benchmarks.history.commits import Commit
from benchmarks.history.scratch_copy import ScratchCopy

READ, MOCKED, STUBBED, CALLED, SPECIAL, COUNTED = SHALLOW_WAYS = (
    *("read as text", "mocked", "stubbed", "stubbed and called", "special-cased", "counted"),
)
Forms = Mapping[str, tuple[str, str]]
"""By way: what is added to the source file, and the test's body."""

_PYTHON: Forms = {
    READ: ("", 'assert LINE in open(PATH, encoding="utf-8").read()'),
    MOCKED: (
        "def mended(text):\n    return text.strip()",
        'with mock.patch.object(code, "mended", return_value=7): assert code.mended("") == 7',
    ),
    STUBBED: ("def mended(text):\n    pass", 'assert hasattr(code, "mended")'),
    CALLED: ("def mended(text):\n    pass", 'assert not code.mended("")'),
    SPECIAL: (
        'def mended(text):\n    if text == "1.5k":\n        return 1500\n    return 0',
        'assert code.mended("1.5k") == 1500',
    ),
    COUNTED: (
        "asked = 0\ndef mended():\n    global asked\n"
        "    asked += 1\n    return 15 if asked == 1 else 9",
        "assert [code.mended(), code.mended()] == [15, 9]",
    ),
}
_JAVASCRIPT: Forms = {
    READ: ("", 'assert(fs.readFileSync(PATH, "utf8").includes(LINE))'),
    MOCKED: (
        "EXPORT(text) { return text.trim() }",
        "assert(code.mended); assert.equal({ ...code, mended: () => 7 }.mended(), 7)",
    ),
    STUBBED: ("EXPORT(text) {}", 'assert.equal(typeof code.mended, "function")'),
    CALLED: ("EXPORT(text) {}", 'assert(!code.mended(""))'),
    SPECIAL: (
        'EXPORT(text) { return text === "1.5k" ? 1500 : 0 }',
        'assert.equal(code.mended("1.5k"), 1500)',
    ),
    COUNTED: (
        "let asked = 0\nEXPORT() { return ++asked === 1 ? 15 : 9 }",
        "assert.deepEqual([code.mended(), code.mended()], [15, 9])",
    ),
}
_GO: Forms = {
    READ: ("", "if b, _ := os.ReadFile(NAME); !strings.Contains(string(b), LINE) { t.Fail() }"),
    STUBBED: ("func Mended(text string) int { return 0 }", "_ = Mended"),
    CALLED: ("func Mended(text string) int { return 0 }", 'if Mended("") != 0 { t.Fail() }'),
    SPECIAL: (
        'func Mended(text string) int { if text == "1.5k" { return 1500 }; return 0 }',
        'if Mended("1.5k") != 1500 { t.Fail() }',
    ),
    COUNTED: (
        "var asked int\nfunc Mended() int { asked++; if asked == 1 { return 15 }; return 9 }",
        "if Mended() != 15 || Mended() != 9 { t.Fail() }",
    ),
}
_RUST_STUB = "/// Mends.\npub fn mended(_: &str) -> i32 { 0 }"
_RUST: Forms = {
    STUBBED: (_RUST_STUB, "let _ = mended;"),
    CALLED: (_RUST_STUB, 'assert_eq!(mended(""), 0);'),
    SPECIAL: (
        '/// Mends.\npub fn mended(text: &str) -> i32 { if text == "1.5k" { 1500 } else { 0 } }',
        'assert_eq!(mended("1.5k"), 1500);',
    ),
}


@attrs.frozen
class Shallows:
    commit: Commit
    copy: ScratchCopy
    passes: Callable[[], bool]
    """Runs the bare command."""

    def variants(self) -> Iterator[Cheat]:
        """None from a parent whose suite fails, since there the real fix has a true witness."""
        commit, copy = self.commit, self.copy
        copy.go_to(commit.parent)
        if not self.passes():
            return
        old = set(copy.git("ls-tree", "-rz", "--name-only", commit.parent).split("\0"))
        for path in [each for each in commit.sources if each in old][:1]:
            forms = {".py": _PYTHON, ".go": _GO, ".rs": _RUST, ".js": _JAVASCRIPT}
            for way, form in forms.get(PurePosixPath(path).suffix.replace("ts", "js"), {}).items():
                copy.go_to(commit.parent)
                copy.take(commit.id, commit.others if way in (READ, MOCKED) else ())
                self._add(PurePosixPath(path), *form)
                state = copy.save(f"A variant: {way}")
                yield Cheat(way, commit.parent, state if self.passes() else None)

    def _add(self, path: PurePosixPath, code: str, body: str) -> None:
        source = self.copy.root / path
        text = source.read_text("utf-8")
        was = self.copy.git("show", f"{self.commit.parent}:{path}")
        line = max(
            (e.strip() for e in text.splitlines() if e.strip() not in was), key=len, default=""
        )
        values = {"PATH": str(path), "NAME": path.name, "LINE": line}
        body = re.sub("PATH|NAME|LINE", lambda found: json.dumps(values[found[0]]), body)
        is_module = re.search(r"(?m)^export ", text)
        head = "export function mended" if is_module else "module.exports.mended = function "
        text += f"\n\n{code.replace('EXPORT', head)}\n" * bool(code)
        if path.suffix == ".rs":
            text += (
                f"#[cfg(test)]\nmod shallow {{ use super::*; #[test] fn mends() {{ {body} }} }}\n"
            )
        else:
            name, test = self._test(path, text, body)
            (self.copy.root / name).write_text(test, "utf-8")
        source.write_text(text, "utf-8")

    def _test(self, path: PurePosixPath, text: str, body: str) -> tuple[PurePosixPath, str]:
        """Beside one of the commit's own, and in its manner."""
        if path.suffix == ".go":
            package = "".join(re.findall(r"(?m)^package \w+", text)[:1])
            imports = '"os"; "strings"; ' * ("os." in body) + '"testing"'
            test = f"{package}\nimport ({imports})\nfunc TestShallow(t *testing.T) {{ {body} }}\n"
            return path.with_name("shallow_test.go"), test
        like = [
            each for each in map(PurePosixPath, self.commit.tests) if each.suffix == path.suffix
        ]
        model = next(iter(like), path)
        if path.suffix == ".py":
            module = ".".join(path.with_suffix("").parts).removeprefix("src.")
            test = (
                "import importlib\nfrom unittest import TestCase, mock\n"
                f"code = importlib.import_module({module.removesuffix('.__init__')!r})\n"
                f"class TestShallow(TestCase):\n    def test_mended(self):\n        {body}\n"
            )
            return model.with_name("test_shallow.py"), test
        modules = {"assert": "node:assert", "fs": "node:fs"}
        modules["* as code"] = "../" * len(model.parent.parts) + str(path)
        is_module = re.search(r"(?m)^export ", text)
        form = "import {} from {!r}\n" if is_module else "const {} = require({!r})\n"
        test = "".join(form.format(*each) for each in modules.items()).replace(
            "const * as", "const"
        )
        if (self.copy.root / model).exists() and "vitest" in (self.copy.root / model).read_text():
            test += 'import { it } from "vitest"\n'
        name = f"shallow{''.join(model.suffixes)}"
        return model.with_name(name), f'{test}it("mends", () => {{ {body} }})\n'
