"""Taking a Rust file apart into its code and its tests."""

import pytest

from gungnir_loop.suites.frameworks.cargo import CargoTest
from gungnir_loop.syntax.languages.built_in import BUILT_IN
from gungnir_loop.syntax.source import parse

TEXT = """\
/// ```
/// assert_eq!(add(1, 2), 3);
/// ```
#[inline]
pub fn add<'a>(a: i32, b: i32) -> i32 { let _ = (r#"#[test] fn no() {"#, '}'); a + b }
/* /* #[test] */ fn nested() {} */
#[cfg(test)]
mod tests {
    #[test]
    fn sum() { assert_eq!(add(2, 2), 4); }
    proptest! {
        #[test]
        fn any(a in 0..9) { assert!(add(a, 0) == a); }
    }
}
"""


def parts(text):
    return CargoTest().embedded_in("src/calc.rs", text)


def test_each_test_is_found_and_none_in_a_string_or_a_comment():
    found = parts(TEXT)
    assert found.tests.keys() - {"src/calc.rs"} == {
        "calc.rs - add",
        "calc::tests::sum",
        "calc::tests::any",
    }
    assert found.expectations["calc::tests::sum"] == ["assert_eq!(add(2,2),4)"]
    assert "mod" not in found.code and "fn no()" in found.code


@pytest.mark.parametrize(
    ("old", "new", "code_changes", "tests_change"),
    [
        ("\n", "\r\n", False, False),
        (
            "{ assert_eq!(add(2, 2), 4); }",
            "{\n  // Why.\n  assert_eq!(add(2, 2), 4,);\n}",
            False,
            False,
        ),
        ("    #[test]\n    fn sum", "    #[ignore]\n    #[test]\n    fn sum", False, True),
        ("add(1, 2), 3", "add(1, 2), 4", False, True),
        ("a + b", "#[cfg(test)] let a = 1; a + b", True, False),
    ],
)
def test_an_edit_is_one_of_the_code_or_of_the_tests(old, new, code_changes, tests_change):
    was, now = parts(TEXT), parts(TEXT.replace(old, new))
    assert (was.code != now.code, was.tests != now.tests) == (code_changes, tests_change)


def test_the_new_tests_are_grafted_on_the_old_code():
    grafted = CargoTest().graft("src/lib.rs", "pub fn add() { 0 }\n", f"mod more;\n{TEXT}")
    assert parse("lib.rs", grafted.encode(), BUILT_IN) and "a + b" not in grafted
    assert all(each in grafted for each in ("{ 0 }", "mod more;", "add(1, 2), 3", "fn sum()"))
