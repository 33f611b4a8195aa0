"""What pytest and unittest share: the way into the interpreter, and doctests."""

import ast
import doctest
import re
import shlex
from pathlib import PurePosixPath

from gungnir_loop.runners import Embedded, SuiteSetup
from gungnir_loop.suites.frameworks.shared.hook_files import copy_hooks

_Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
_SETS_THE_PATH = re.compile(r"""(^|[;&|(]\s*|\b(?:env|export)\s+|\w=\S*\s+)PYTHONPATH=(?=\S)""")
_KEEP_THE_PATH = (
    '[[ $PYTHONPATH == "$GUNGNIR_PYTHONPATH"* ]] || '
    "export PYTHONPATH=$GUNGNIR_PYTHONPATH${PYTHONPATH:+:$PYTHONPATH}"
)
# Status 2 is a missed floor, which a few tests cannot be held to.
_NO_FLOOR = """\
if [[ $1 != run ]] && compgen -G "$GUNGNIR_TEST_REPORTS/*" >/dev/null; then
  "$real" "$@"
  exit $(($? == 1))
fi"""


def attach_to_python(setup: SuiteSetup) -> None:
    if not copy_hooks("python", setup):
        return
    folder = setup.folder / "python"
    setup.export("GUNGNIR_PYTHONPATH", str(folder))
    setup.prepend("PYTHONPATH", str(folder), ":")
    # `PYTHONPATH=src pytest` would shut us out, whether it is typed or stands in a Makefile.
    ours = shlex.quote(f"{folder}:")
    setup.command = _SETS_THE_PATH.sub(lambda found: found[0] + ours, setup.command)
    for program in ("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm"):
        setup.shim(program, _KEEP_THE_PATH)
    if setup.only is not None:
        setup.shim("coverage", _NO_FLOOR)


def embedded_in_python(path: str, text: str) -> Embedded:
    """Doctests and test functions, under the file's path and their own last name."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return Embedded(text, {}, {})
    found: dict[str, list[tuple[str, bool]]] = {}
    for node in list(ast.walk(tree)):
        if isinstance(node, _Documented) and (parts := _take_doctest(node) + _take_test(node)):
            found.setdefault(f"{path}::{_name_of(node, path)}", []).extend(parts)
    if not found:
        return Embedded(text, {}, {})
    return Embedded(
        ast.dump(tree),
        {key: "\n".join(source for source, _ in parts) for key, parts in found.items()},
        {key: [source for source, asserts in parts if asserts] for key, parts in found.items()},
    )


def graft_in_python(path: str, old: str, new: str) -> str | None:
    """Doctests go into `__test__`, so that one needs no function of its name in the old code."""
    was, now = embedded_in_python(path, old).tests, embedded_in_python(path, new).tests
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


def _take_doctest(node: _Documented) -> list[tuple[str, bool]]:
    try:
        examples = doctest.DocTestParser().get_examples(ast.get_docstring(node) or "")
    except ValueError:
        return []
    if examples:
        del node.body[0]
    return [(each.source + each.want, bool(each.want)) for each in examples]


def _take_test(node: ast.AST) -> list[tuple[str, bool]]:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or not node.name.startswith(
        "test"
    ):
        return []
    lines = ast.unparse(node).splitlines()
    node.body, node.decorator_list = [], []
    return [(line.strip(), "assert" in line or "raises" in line) for line in lines]
