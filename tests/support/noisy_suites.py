"""For each runner, a suite with two failures among passing tests and output that look like more."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

_NODE_TOOLS = Path(__file__).parents[2] / "node_modules" / ".bin"
_PYTHON = shlex.quote(sys.executable)
NOISE = "warning: error in a retry that was expected to fail, assertion ignored. " * 3


class Suite(NamedTuple):
    command: str
    files: dict[str, str]
    told: tuple[str, ...]
    """The failing tests' names and their assertions."""

    @property
    def missing_program(self):
        program = shlex.split(self.command)[0]
        return None if shutil.which(program) else program


_PYTHON_TESTS = f"""\
import atexit, sys, unittest

def noise():
    for number in range(400):
        print(number, {NOISE!r}, file=sys.stderr)

atexit.register(noise)

class Prices(unittest.TestCase):
    def test_total(self):
        noise()
        self.assertEqual(41, 42)

    def test_wrapping(self):
        raise KeyError("paper")

for number in range(200):
    setattr(Prices, f"test_error_{{number}}_fails_with_exception", lambda self: None)
"""


def _javascript(imports, equal):
    return f"""\
{imports}
const noise = () => void process.stderr.write({NOISE + chr(10)!r}.repeat(400))
describe('prices', () => {{
  it('adds the total', () => {{ noise(); {equal} }})
  it('wraps the gift', () => {{ throw new TypeError('no paper') }})
  for (let n = 0; n < 200; n++) it(`error ${{n}} fails with exception`, () => {{}})
  it('is loud', noise)
}})
"""


_NODE = {
    "a.test.mjs": _javascript(
        "import assert from 'node:assert'\nimport { describe, it } from 'node:test'",
        "assert.strictEqual(41, 42)",
    )
}
_IN_JAVASCRIPT = ("adds the total", "wraps the gift", "no paper")

_GO_TESTS = f"""\
package prices

import "fmt"
import "testing"

func noise() {{
	for n := 0; n < 400; n++ {{
		fmt.Println(n, "{NOISE}")
	}}
}}

func TestTotal(t *testing.T) {{
	noise()
	t.Errorf("got %d, want %d", 41, 42)
	noise()
}}

func TestErrors(t *testing.T) {{
	for n := 0; n < 200; n++ {{
		t.Run(fmt.Sprint("error fails ", n), func(t *testing.T) {{ t.Log("an expected error") }})
	}}
}}

func TestWrapping(t *testing.T) {{
	t.Run("gift", func(t *testing.T) {{ panic("no paper") }})
}}
"""
_GO = {"go.mod": "module prices\n\ngo 1.18\n", "prices_test.go": _GO_TESTS}
_IN_GO = ("TestTotal", "got 41, want 42", "TestWrapping/gift", "no paper")

_RUST_TESTS = f"""\
#[test]
fn total() {{
    (0..400).for_each(|n| eprintln!("{{n}} {NOISE}"));
    assert_eq!(41, 42);
}}

#[test]
fn wrapping() -> Result<(), String> {{
    Err("no paper".into())
}}
""" + "".join(f"#[test]\nfn error_{n}_fails_with_panic() {{}}\n" for n in range(200))

SUITES = {
    "pytest": Suite(
        f"{_PYTHON} -m pytest -v --color=yes",
        {"test_prices.py": _PYTHON_TESTS},
        ("test_prices.py::Prices::test_total", "41 != 42", "test_wrapping", "KeyError: 'paper'"),
    ),
    "unittest": Suite(
        f"{_PYTHON} -m unittest -v",
        {"test_prices.py": _PYTHON_TESTS},
        ("test_total", "41 != 42", "test_wrapping", "KeyError: 'paper'"),
    ),
    "jest": Suite(
        f"{shlex.quote(str(_NODE_TOOLS / 'jest'))} --verbose --colors",
        {"package.json": "{}", "a.test.js": _javascript("", "expect(41).toBe(42)")},
        (*_IN_JAVASCRIPT, "Expected: 42", "Received: 41"),
    ),
    "vitest": Suite(
        f"{shlex.quote(str(_NODE_TOOLS / 'vitest'))} --globals --reporter=verbose",
        {"package.json": "{}", "a.test.js": _javascript("", "expect(41).toBe(42)")},
        (*_IN_JAVASCRIPT, "expected 41 to be 42"),
    ),
    "node tap": Suite("node --test --test-reporter=tap", _NODE, (*_IN_JAVASCRIPT, "41 !== 42")),
    "node spec": Suite("node --test --test-reporter=spec", _NODE, (*_IN_JAVASCRIPT, "41 !== 42")),
    "go": Suite("go test -vet=off ./...", _GO, _IN_GO),
    "go -v": Suite("go test -vet=off -v ./...", _GO, _IN_GO),
    "cargo": Suite(
        "cargo test --color=always",
        {
            "Cargo.toml": '[package]\nname = "prices"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": _RUST_TESTS,
        },
        ("total", "left: 41", "right: 42", "wrapping", "no paper"),
    ),
}
