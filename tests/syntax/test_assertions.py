"""Finding a file's tests, and what each of them asserts."""

import pytest

from gungnir_loop.syntax.assertions import named_by, written_tests

PYTHON = """\
def same(a, b): assert a == b
def round_trip(a): same(load(dump(a)), a)
def test_plain(): assert f(1) == 2
def test_helped(): round_trip(1)
def test_bare(): f(1)
class TestA:
    def test_plain(self):
        self.assertEqual(f(1), 2)
        with pytest.raises(ValueError): f(None)
"""
JAVASCRIPT = """\
const same = (a, b) => assert.equal(a, b);
describe("sums", () => {
  it("adds", () => { expect(f(1)).not.toBe(3); same(f(1), 2) });
  it("adds nothing", async () => { f(0) });
  test.each([1, 2])("takes %i", (n) => { expect(f(n)).to.be.ok });
});
"""
GO = """\
package a
func TestA(t *testing.T) { t.Run("x", func(t *testing.T) { if f() { t.Errorf("no") } }) }
func TestAB(t *testing.T) { t.Parallel(); f() }
func TestHelped(t *testing.T) { compare(t, f()); require.True(t, f()) }
func ExampleF() {
	f()
	// Output: 1
}
"""
RUST = """\
mod tests {
    #[test] fn plain() { assert_eq!(f(1), 2); f(2).unwrap(); }
    #[test] fn bare() { f(1); }
    #[test] #[should_panic] fn panics() { f(0); }
}
"""


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("path", "text", "counts"),
    [
        (
            "test_a.py",
            PYTHON,
            {
                "test_a.py::test_plain[1-a]": 1,
                "test_a.py::test_helped": 1,
                "test_a.py::test_bare": 0,
                "test_a.py::TestA::test_plain": 2,
                "test_a.TestA.test_plain": 2,
            },
        ),
        *(
            (path, JAVASCRIPT, {"a > sums > adds": 2, "a > sums > adds nothing": 0})
            for path in ("a.test.js", "a.test.ts", "a.test.tsx")
        ),
        ("a.test.js", JAVASCRIPT, {"a > sums > takes 2": 1}),
        ("a_test.go", GO, {"m/a.TestA/x": 1, "a.TestAB": 0, "a.TestHelped": 2, "a.ExampleF": 1}),
        ("lib.rs", RUST, {"a::tests::plain": 2, "a::tests::bare": 0, "a::tests::panics": 1}),
    ],
)
def test_each_id_leads_to_its_assertions(path, text, counts, saved):
    tests = written_tests(path, saved(text))
    found = {id: [len(each.assertions) for each in named_by(id, tests)] for id in counts}
    assert found == {id: [count] for id, count in counts.items()}
    assert named_by("a::missing", tests) == []


def test_layout_and_quotes_do_not_change_an_assertion_but_a_value_does():
    def asserted(body):
        return written_tests("test_a.py", f"def test_a():\n    {body}\n")[0].assertions

    assert asserted("assert f('a b',1)") == asserted('assert f(\n"a b",  # why\n1,\n)')
    assert asserted("assert f('a b',1)") != asserted("assert f('ab',1)")


def test_nothing_is_said_of_a_file_that_cannot_be_parsed():
    assert written_tests("a_spec.rb", "it 'adds' do end") is None
    assert written_tests("test_a.py", "def test_a(:") is None


def test_a_fixture_that_is_named_like_a_test_is_none():
    text = "@pytest.fixture\ndef test_data(): pass\n@mark.slow\ndef test_a(): pass\n"
    assert [each.names for each in written_tests("t.py", text)] == [("test_a",)]


@pytest.mark.parametrize(
    ("path", "body", "is_silenced"),
    [
        ("test_a.py", "try: assert f()\n except: pass", True),
        ("test_a.py", "try: assert f()\n except (A, AssertionError) as e:\n  print(e)", True),
        ("test_a.py", "with contextlib.suppress(Exception): assert f()", True),
        ("test_a.py", "try: assert f()\n except OSError: pass", False),
        ("test_a.py", "try: assert f()\n except Exception:\n  g()\n  raise", False),
        ("test_a.py", "try: assert f()\n except Exception as e: failures.append(e)", False),
        ("a.test.js", "try { assert(f()) } catch { /* later */ }", True),
        ("a.test.js", "return f().then((x) => assert(x)).catch(() => {})", True),
        ("a.test.js", "try { assert(f()) } catch (error) { done(error) }", False),
        ("a.test.js", "try { assert(f()) } finally { g() }", False),
        ("a.rs", "let _ = std::panic::catch_unwind(|| assert!(f()));", True),
        ("a.rs", "let failed = std::panic::catch_unwind(|| assert!(f()));", False),
    ],
)
def test_an_assertion_whose_failure_is_ignored_is_none(path, body, is_silenced):
    forms = {
        "py": "def test_a():\n %s\n",
        "js": "it('a', () => { %s })",
        "rs": "#[test] fn a() {%s}",
    }
    (test,) = written_tests(path, forms[path[-2:]] % body)
    assert (len(test.assertions), len(test.silenced)) == ((0, 1) if is_silenced else (1, 0))
