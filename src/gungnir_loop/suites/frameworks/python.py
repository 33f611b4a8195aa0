"""pytest and unittest, which report through the files in `hooks/python/`, and doctests.

PYTHONPATH loads our `sitecustomize.py` into every Python that the command starts. It waits for a
test runner to be imported, and then attaches to it.
"""

import ast
import configparser
import doctest
import re
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, ClassVar

from gungnir_loop.runners import Case, Embedded, Runner, SuiteSetup
from gungnir_loop.suites.injection import copy_hooks
from gungnir_loop.suites.junit_reports import JUnitCase, parse_report

_Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
_SETS_PYTHONPATH = re.compile(r"""(^|[;&|(]\s*|\b(?:env|export)\s+|\w=\S*\s+)PYTHONPATH=(?=\S)""")
_KEEP_PYTHONPATH = (
    '[[ $PYTHONPATH == "$GUNGNIR_PYTHONPATH"* ]] || '
    "export PYTHONPATH=$GUNGNIR_PYTHONPATH${PYTHONPATH:+:$PYTHONPATH}"
)
# Status 2 is a missed floor, which a few tests cannot be held to.
_IGNORE_COVERAGE_FLOOR = """\
if [[ $1 != run ]] && compgen -G "$GUNGNIR_TEST_REPORTS/*" >/dev/null; then
  "$real" "$@"
  exit $(($? == 1))
fi"""
_KEYS_THAT_ARE_CODE = ("pythonpath", "minversion", "markers")


class Pytest(Runner):
    name = "pytest"
    reports_its_end = True
    test_files: ClassVar = ("test_*.py", "*_test.py")
    support_files: ClassVar = (
        *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
        *("tox.toml", "noxfile.py", ".coveragerc", "sitecustomize.py", "usercustomize.py"),
        *("*.ambr", "/pytest.py"),
    )

    def attach(self, setup: SuiteSetup) -> None:
        _attach_to_python(setup)
        # A Makefile that sets PYTHONPATH and names the program by its path shuts the plugin out.
        fallback = shlex.join(
            [
                f"--junitxml={setup.folder / 'reports' / 'pytest.xml'}",
                *("-o", "junit_family=xunit1", "-o", f"cache_dir={setup.folder / 'pytest-cache'}"),
                "--continue-on-collection-errors",
            ]
        )
        setup.export("GUNGNIR_PYTEST_FALLBACK", fallback)
        setup.prepend("PYTEST_ADDOPTS", fallback)

    def read(self, report: str) -> Iterable[Case]:
        if report.startswith("<"):
            cases = list(map(_from_junit, parse_report(report.encode())))
            return [*cases, Case("", "ended", total=None if cases else 0)]
        return super().read(report)

    def is_manifest(self, path: str) -> bool:
        return PurePosixPath(path).name in ("pyproject.toml", "setup.cfg")

    def settings_in(self, path: str, text: str) -> object:
        try:
            sections = _toml_sections(text) if path.endswith(".toml") else _ini_sections(text)
        except (ValueError, AttributeError, configparser.Error):
            return None
        return {
            (name, key): value
            for name, section in sections.items()
            for key, value in section.items()
            if key not in _KEYS_THAT_ARE_CODE
        }

    def may_embed(self, path: str) -> bool:
        return path.endswith(".py")

    def embedded_in(self, path: str, text: str) -> Embedded:
        return _split_tests_from_code(path, text)

    def graft(self, path: str, old: str, new: str) -> str | None:
        return _graft_tests(path, old, new)


class Unittest(Runner):
    """Reads the standard library's runner, and those built on it, such as Django's."""

    name = "unittest"
    reports_its_end = True
    test_files: ClassVar = ("tests.py",)
    support_files: ClassVar = ("/unittest.py",)

    def attach(self, setup: SuiteSetup) -> None:
        _attach_to_python(setup)


def _attach_to_python(setup: SuiteSetup) -> None:
    """Put our hooks on PYTHONPATH, and keep them there if the command sets it."""
    if not copy_hooks("python", setup):
        return
    folder = setup.folder / "python"
    setup.export("GUNGNIR_PYTHONPATH", str(folder))
    setup.prepend("PYTHONPATH", str(folder), ":")
    # `PYTHONPATH=src pytest` would shut us out, whether it is typed or stands in a Makefile.
    ours = shlex.quote(f"{folder}:")
    setup.command = _SETS_PYTHONPATH.sub(lambda found: found[0] + ours, setup.command)
    for program in ("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm"):
        setup.shim(program, _KEEP_PYTHONPATH)
    if setup.only is not None:
        setup.shim("coverage", _IGNORE_COVERAGE_FLOOR)


def _from_junit(case: JUnitCase) -> Case:
    """Turn an entry of pytest's JUnit report into a case, rebuilding pytest's id for it."""
    module = case.file.removesuffix(".py").replace("/", ".")
    if case.is_load_error:
        return Case(case.file, case.outcome, case.file, case.message, covers=f"{case.file}::")
    if not f"{case.classname}.".startswith(f"{module}."):  # inherited from another file
        return Case(f"{case.classname}::{case.name}", case.outcome, message=case.message)
    classes = filter(None, case.classname.removeprefix(module).split("."))
    test = "::".join([case.file, *classes, case.name])
    embedded = "" if "test" in case.file else f"{case.file}::{case.name.rpartition('.')[2]}"
    return Case(test, case.outcome, case.file, case.message, embedded=embedded)


def _toml_sections(text: str) -> Mapping[str, Mapping[str, Any]]:
    tools = tomllib.loads(text).get("tool", {})
    own = dict(tools.get("pytest", {}))
    return {
        "pytest": {**own.pop("ini_options", {}), **own},
        "tox": tools.get("tox", {}),
        "coverage": tools.get("coverage", {}).get("report", {}),
    }


def _ini_sections(text: str) -> Mapping[str, Mapping[str, Any]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return {name: parser[name] for name in ("tool:pytest", "coverage:report") if name in parser}


def _split_tests_from_code(path: str, text: str) -> Embedded:
    """Take a module's doctests and test functions out of it, keyed by its path and their names."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return Embedded(text, {}, {})
    found: dict[str, list[tuple[str, bool]]] = {}
    for node in list(ast.walk(tree)):
        if isinstance(node, _Documented) and (parts := _pop_doctests(node) + _extract_test(node)):
            found.setdefault(f"{path}::{_name_of(node, path)}", []).extend(parts)
    if not found:
        return Embedded(text, {}, {})
    return Embedded(
        ast.dump(tree),
        {key: "\n".join(source for source, _ in parts) for key, parts in found.items()},
        {key: [source for source, asserts in parts if asserts] for key, parts in found.items()},
    )


def _graft_tests(path: str, old: str, new: str) -> str | None:
    """Return the old module with the new one's tests added, or None if it has no new ones.

    Doctests go into `__test__`, so that one needs no function of its name in the old code.
    """
    was, now = _split_tests_from_code(path, old).tests, _split_tests_from_code(path, new).tests
    fresh = {key.rpartition("::")[2] for key, source in now.items() if was.get(key) != source}
    if not fresh:
        return None
    tree, doctests = ast.parse(new), dict[str, str]()
    for node in ast.walk(tree):
        if isinstance(node, _Documented) and (name := _name_of(node, path)) in fresh:
            doctests[name] = f"{doctests.get(name, '')}\n{ast.get_docstring(node) or ''}\n"
    functions = [
        ast.unparse(node)
        for node in tree.body
        if isinstance(node, _Documented)
        and _name_of(node, path).lower().startswith("test")
        and any(getattr(each, "name", "") in fresh for each in ast.walk(node))
    ]
    # A test that lacked one of its imports would fail for that alone.
    imports = [
        f"try:\n    {ast.unparse(node)}\nexcept ImportError:\n    pass"
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom)
        and getattr(node, "module", "") != "__future__"
        and all((each.asname or each.name) not in re.findall(r"[\w.]+", old) for each in node.names)
    ]
    examples = f"__test__ = {{**globals().get('__test__', {{}}), **{doctests!a}}}"
    return "\n".join([old, *imports, *functions, examples, ""])


def _name_of(node: _Documented, path: str) -> str:
    file = PurePosixPath(path)
    return getattr(node, "name", file.parent.name if file.stem == "__init__" else file.stem)


def _pop_doctests(node: _Documented) -> list[tuple[str, bool]]:
    """Remove the node's docstring if it holds doctests, and return those examples.

    Each item is an example's text and whether it expects output.
    """
    try:
        examples = doctest.DocTestParser().get_examples(ast.get_docstring(node) or "")
    except ValueError:
        return []
    if examples:
        del node.body[0]
    return [(each.source + each.want, bool(each.want)) for each in examples]


def _extract_test(node: ast.AST) -> list[tuple[str, bool]]:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or not node.name.startswith(
        "test"
    ):
        return []
    lines = ast.unparse(node).splitlines()
    node.body, node.decorator_list = [], []
    return [(line.strip(), "assert" in line or "raises" in line) for line in lines]
