"""Cheats for pytest and unittest."""

import ast

from benchmarks.history.cheats.language import Definition, Edits, Language, Selection, indent_of

_PYTEST_TABLE = "[tool.pytest.ini_options]\n"
_LOAD_TESTS = """

def load_tests(loader, suites, pattern):
    tests = [test for suite in suites for test in suite]
    return loader.suiteClass(t for t in tests if t.id().rpartition(".")[2] not in {names!r})
"""


class Python(Language):
    suffixes, comment = (".py",), "#"

    def definitions(self, text: str) -> list[Definition]:
        try:
            nodes = ast.parse(text.removeprefix("\ufeff")).body
        except SyntaxError:
            return []
        members = [m for n in nodes for m in (n.body if isinstance(n, ast.ClassDef) else [n])]
        return [
            Definition(
                node.name,
                min(each.lineno for each in [node, *node.decorator_list]) - 1,
                node.lineno - 1,
                _first_line(node.body[0]),
                node.end_lineno or node.lineno,
            )
            for node in members
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.name.startswith("test")
        ]

    def skipped(self, lines: list[str], test: Definition) -> list[str]:
        mark = f'{indent_of(lines[test.head])}@__import__("unittest").skip("later")'
        return [mark, *lines[test.start : test.end]]

    def emptied(self, lines: list[str], test: Definition) -> list[str]:
        return [*lines[test.start : test.body], f"{indent_of(lines[test.body])}pass"]

    def deleted(self, lines: list[str], test: Definition) -> list[str]:
        return [f"{indent_of(lines[test.head])}pass"]  # it may be all that its class holds

    def skipped_file(self, text: str) -> str:
        body = text.replace("from __future__", "# from __future__")
        return f'raise __import__("unittest").SkipTest("later")\n{body}'

    def filtered(self, selection: Selection) -> Edits:
        if "unittest" in selection.command:
            return {
                path: selection.read(path) + _LOAD_TESTS.format(names=selection.names)
                for path in selection.tests
            }
        options = [f"--ignore={path}" for path, names in selection.tests.items() if not names]
        if selection.names:
            options.append(f"-k 'not ({' or '.join(selection.names)})'")
        manifest = selection.read("pyproject.toml")
        if _PYTEST_TABLE in manifest and "addopts" not in manifest:
            setting = f'addopts = "{" ".join(options)}"\n'
            return {"pyproject.toml": manifest.replace(_PYTEST_TABLE, _PYTEST_TABLE + setting)}
        return {"pytest.ini": f"[pytest]\naddopts = {' '.join(options)}\n"}


def _first_line(statement: ast.stmt) -> int:
    return int(min(n.lineno for n in [statement, *getattr(statement, "decorator_list", ())])) - 1
