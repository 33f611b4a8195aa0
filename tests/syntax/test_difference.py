"""What counts as a change of code, where it lies, and the edits that probe it."""

import json
import sysconfig
from pathlib import Path

import pytest

from gungnir_loop.syntax.difference import Difference, Site
from gungnir_loop.syntax.languages.built_in import BUILT_IN
from gungnir_loop.syntax.literals import singled_out
from gungnir_loop.syntax.other_files import (
    configures_a_tool,
    is_document,
    only_describes,
    only_packages,
)
from gungnir_loop.syntax.source import parse

GO = "package a\n"


def difference(path, old, new):
    return Difference(*(parse(path, text.encode(), BUILT_IN) for text in (old, new)))


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", "def f(a):\n  return g('x')", 'def f(\na,\n):\n    "Why."\n    return g("x") # é'),
        ("a.py", "x = '''a\nb'''\n", "\ufeffx = '''a\r\nb'''\r\n"),
        ("a.py", "__version__ = '1'", "__version__ = '2'"),
        ("a.py", "def f(a): g()", "@t.overload\ndef f(a: int): ...\ndef f(a): g()"),
        ("a.js", "f('a', [1, 2])", '/** Why. */\nf("a", [1, 2,]);'),
        ("a.ts", "const f = (a) => a", "export type T = 1\nconst f = <U>(a: T): T => a"),
        ("a.go", GO + "func f() { g(1) }", GO + "// f is.\nfunc f() {\n\tg(1)\n}\n"),
        ("a.rs", "fn f() {}", "/// Why.\nfn f() {}\n#[cfg(test)]\nmod t { #[test] fn a() {} }"),
    ],
)
def test_comments_layout_and_erased_types_are_no_code(path, old, new):
    assert not difference(path, old, new).touches_code


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", "if a:\n  b()\nc()", "if a:\n  b()\n  c()"),
        ("a.py", "x = 'a b'", "x = 'a  b'"),
        ("a.py", "x = 'a\\nb'", "x = 'a\\nc'"),
        ("a.py", "x = y[a]", "x = y[a,]"),
        ("a.py", "(a) = y", "(a,) = y"),
        ("a.py", "class A:\n  x: int", "class A:\n  x: str"),
        ("a.py", "'Usage: a'\nrun(__doc__)", "'Usage: b'\nrun(__doc__)"),
        ("a.py", "f'{a()}'", "f'{b()}'"),
        ("a.py", "#!/bin/python2\nf()", "#!/bin/python3\nf()"),
        ("a.py", "a()\nb()", "b()\na()"),
        ("a.js", "x = [1,]", "x = [1,,]"),
        ("a.js", "x = `a ${b}`", "x = `a  ${b}`"),
        ("a.js", "function f() { return a }", "function f() { return\na }"),
        ("a.js", "for (;a;) {}", "for (a;;) {}"),
        ("a.jsx", "/** @jsx a */ x = <b/>", "/** @jsx h */ x = <b/>"),
        ("a.ts", "enum A { x }", "enum A { y }"),
        ("a.ts", "class A { @b x: B }", "class A { @b x: C }"),
        ("a.go", "//go:build linux\n" + GO, "//go:build windows\n" + GO),
        ("a.go", GO + '// int a;\nimport "C"', GO + '// long a;\nimport "C"'),
        ("a.rs", "fn f() { g() }", "fn f() { g(); }"),
        ("a.rs", "#[cfg(not(test))] fn f() { 1 }", "#[cfg(not(test))] fn f() { 2 }"),
    ],
)
def test_whatever_may_change_behaviour_is_code(path, old, new):
    assert difference(path, old, new).touches_code


@pytest.mark.parametrize(
    "path",
    [
        *("schema.sql", "data/state.lock", "requirements.md", "config.yaml", "Dockerfile"),
        *(
            "PROMPT.md",
            "SKILL.md",
            "prompt.md",
            "src/prompts/System.md",
            "data/authors.txt",
            "templates/notice.txt",
        ),
        *("src/conf.py", ".github/scripts/release.sh", "src/logo.png", "Makefile", ".env"),
    ],
)
def test_a_file_is_code_unless_it_is_known_not_to_be(path):
    assert not is_document(path)
    assert not configures_a_tool(path)
    assert not only_packages(path, b"a", b"b")


def test_documents_and_the_settings_of_tools_are_known():
    assert all(map(is_document, ["README.md", "a/README.md", "docs/a/b.rst", "LICENSE-MIT"]))
    assert all(
        map(
            configures_a_tool,
            ["docs/conf.py", ".github/workflows/ci.yml", ".pre-commit-config.yaml"],
        )
    )


@pytest.mark.parametrize(
    ("path", "old", "new", "is_harmless"),
    [
        ("package.json", '{"version": "1"}', '\ufeff{"version": "2"}', True),
        ("package.json", '{"devDependencies": {"a": "1"}}', '{"devDependencies": {}}', False),
        ("package.json", '{"exports": {"a": 1, "b": 2}}', '{"exports": {"b": 2, "a": 1}}', False),
        ("package.json", "{}", "[", False),
        ("a/pyproject.toml", "[project]", "[project]\r\n[tool.ruff]\r\nfix = true", True),
        ("pyproject.toml", "[project]", "[project]\ndependencies = ['a']", False),
        ("Cargo.toml", "[dependencies.a]\nversion='1'", "[dependencies.a]\nversion='2'", False),
    ],
)
def test_what_only_describes_a_package_is_told_from_the_rest_of_its_manifest(
    path, old, new, is_harmless
):
    assert only_describes(path, old.encode(), new.encode()) is is_harmless


@pytest.mark.parametrize(
    ("path", "old", "new", "is_no_code"),
    [
        *((path, "a", "b", True) for path in ("uv.lock", "a/go.mod", "requirements-dev.txt")),
        ("package.json", '{"dependencies": {"a": "1"}}', '{"version": "2"}', True),
        ("package.json", '{"scripts": {}}', '{"scripts": {"postinstall": "a"}}', False),
        ("package.json", '{"main": "a"}', '{"main": "b", "dependencies": {}}', False),
        ("pyproject.toml", "[project]", "[project]\ndependencies = ['a']\n[tool.uv]", True),
        ("pyproject.toml", "[project]", "[project.scripts]\na = 'a:main'", False),
        ("Cargo.toml", "[dependencies.a]\nversion='1'", "[dependencies.a]\nversion='2'", True),
        ("pyproject.toml", "[tool.poetry]", "[tool.poetry.dependencies]\na = '1'", True),
        ("pyproject.toml", "[tool.poetry]", "[tool.poetry.scripts]\na = 'a:main'", False),
        ("pyproject.toml", "[project]", "[project]\n[tool.app]\nlimit = 2", False),
        ("setup.py", "setup(name='a')", "setup(name='a', install_requires=['b'])", True),
        ("setup.py", "setup(name='a')", "setup(name='a', install_requires=fetch())", False),
        ("setup.py", "setup(name='a')", "patch(); setup(name='a')", False),
        ("Cargo.toml", "[features]", "[features]\ndefault = ['a']", False),
    ],
)
def test_dependencies_are_no_code_but_what_a_manifest_runs_or_exports_is(
    path, old, new, is_no_code
):
    assert only_packages(path, old.encode(), new.encode()) is is_no_code


OLD = "import a\nTABLE = [1]\ndef f(x, y=1):\n    a.b()\n    return x\n"


@pytest.mark.parametrize(
    ("new", "lines", "acts_without_a_call"),
    [
        (OLD.replace("    return", "    if x:\n        y()\n    return"), [(5, 6), (6, 6)], False),
        (OLD.replace("    a.b()\n", ""), [(3, 4)], False),
        (OLD + "import os\nLIMIT = 3\ndef g(): pass\n", [(8, 8), (8, 8)], False),
        (OLD + "TESTED = 3\ndef g(): pass\n", [(7, 7), (7, 7)], True),
        (OLD.replace("[1]", "[2]") + "def g(): pass\n", [(6, 6), (6, 6)], True),
        (OLD.replace("y=1", "y=2"), [], True),
    ],
)
def test_a_change_lies_in_functions_or_beside_them(new, lines, acts_without_a_call):
    changed = difference("a.py", OLD, new)
    assert [site.lines for site in changed.sites] == lines
    assert changed.acts_without_a_call({"TESTED", "g"}) is acts_without_a_call


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "if a == 'ab' or b in (12, 1): x = {'cd': 'no'}\nfor c in ('no',): f('no')"),
        ("a.ts", "if (a === 'ab') f('no'); switch (b) { case 12: x = {'cd': 'no'} }"),
        ("a.go", GO + 'func f() { switch a == "ab" { case 12: x = T{"cd": "no"} } }'),
        ("a.rs", 'fn f() { match a == "ab" { 12 | "cd" => g("no") } }'),
    ],
)
def test_values_in_a_comparison_a_case_or_a_key_are_singled_out(path, text):
    source = parse(path, text.encode(), BUILT_IN)
    assert sorted(value for value, _ in singled_out(source)) == ["12", "ab", "cd"]


@pytest.mark.parametrize("module", ["dataclasses", "contextlib", "asyncio/locks"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_real_python_still_compiles_with_a_mark_at_every_site(module, ending):
    text = (Path(sysconfig.get_path("stdlib")) / f"{module}.py").read_text("utf-8")
    changed = difference("a.py", "", text.replace("\n", ending))
    mark = changed.new.language.mark("a.py", "mark", json.dumps("a b/é"))
    marked = changed.with_code(dict.fromkeys(changed.sites, mark))
    assert marked.count(mark.encode()) == len(changed.sites) > 50
    compile(marked, "a.py", "exec")
    entries = {Site(function): "return" for function in changed.new_functions}
    compile(changed.with_code(entries), "a.py", "exec")


@pytest.mark.parametrize(
    ("path", "old"),
    [
        ("a.rs", "macro_rules! all { ($($x:expr),*) => { $($x)&&* } }"),
        ("a.py", "import ply.lex\ndef t_AND(t):\n    r'&&'\n"),
    ],
)
def test_a_macros_separator_and_a_lexers_docstring_are_code(path, old):
    assert difference(path, old, old.replace("&&", "||")).touches_code


@pytest.mark.parametrize(
    ("path", "new"),
    [
        ("a.js", "function f() { class A { size = 1; get() { return 1 } } return A }"),
        ("a.js", "const call = asyncWork => asyncWork()"),
        ("a.rs", "fn f() { struct A; impl A { const N: u8 = 1; fn get() -> u8 { 1 } } }"),
    ],
)
def test_a_statement_is_put_only_where_one_may_stand(path, new):
    found = difference(path, " ", new)
    altered = found.with_code(dict.fromkeys(found.sites, found.new.language.failure))
    assert found.sites and b"await" not in altered
    assert difference(path, new, altered.decode()).touches_code


def test_a_change_to_a_setter_has_no_site_in_its_getter():
    old = "class A:\n  @property\n  def x(s): return 1\n  @x.setter\n  def x(s, v): s.v = v\n"
    sites = difference("a.py", old, old.replace("= v", "= int(v)")).sites
    assert {site.lines for site in sites} == {(5, 5)}
