"""Which files that are no source have no effect on the program.

A file has one unless it is known not to. So data, templates, SQL, settings, dependencies and lock
files all count as code, and so does Markdown among the sources, which may be a prompt.
"""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

_PROSE, _PICTURE = r"\.(md|markdown|rst|adoc)", r"\.(png|jpe?g|gif|svg|webp|ico|pdf)"
_DOCUMENT = re.compile(
    rf"[A-Z][^/]*{_PROSE}|(docs?|\.github|\.changeset|changelog\.d)/.+({_PROSE}|{_PICTURE})"
    rf"|(.+/)?(?i:readme|changelog|licen[cs]e){_PROSE}|CITATION\.cff|.+\.pyi"
    r"|(.+/)?(README|CHANGELOG|CHANGES|HISTORY|NEWS|LICEN[CS]E[-A-Z]*|COPYING|NOTICE|AUTHORS"
    rf"|CONTRIBUTORS|CODEOWNERS)({_PROSE}|\.txt)?"
)
_OF_A_TOOL = re.compile(
    r"\.(github|circleci|vscode|idea)/.+\.(ya?ml|json|xml)|(.+/)?\.(git|prettier|eslint)ignore"
    r"|\.(editorconfig|mailmap|git-blame-ignore-revs|flake8|pylintrc|coveragerc|prettierrc)"
    r"|\.?(travis|gitlab-ci|appveyor|pre-commit-config|readthedocs|codecov|golangci|eslintrc|mkdocs"
    r"|prettierrc|renovate|ruff|mypy|clippy|rustfmt|yamlfmt|yamllint|markdownlint|biome|zizmor)"
    r"\.(ya?ml|json[5c]?|toml|ini)|tox\.ini|gungnir\.toml|docs?/requirements[\w-]*\.txt"
)
_ABOUT = "version description keywords authors maintainers license readme repository homepage"
_DESCRIBING_KEYS: Mapping[str, tuple[Callable[[str], Any], Mapping[str, str]]] = {
    "package.json": (json.loads, {"": f"{_ABOUT} author contributors bugs funding"}),
    "Cargo.toml": (tomllib.loads, {"package": f"{_ABOUT} categories documentation", "": "badges"}),
    "pyproject.toml": (
        tomllib.loads,
        {
            "project": f"{_ABOUT} classifiers urls license-files",
            "tool": "ruff black isort mypy pyright pylint codespell coverage pytest tox",
        },
    ),
}


def is_document(path: str) -> bool:
    return _DOCUMENT.fullmatch(path) is not None


def configures_a_tool(path: str) -> bool:
    """CI, an editor, a linter or the like."""
    return _OF_A_TOOL.fullmatch(path) is not None


def only_describes(path: str, old: bytes, new: bytes) -> bool:
    """It is a manifest, and only what it says about the package or to a linter changed."""
    if (known := _DESCRIBING_KEYS.get(path.rpartition("/")[2])) is None:
        return False
    load, keys_by_table = known

    def effect(content: bytes) -> object:
        data = load(content.decode("utf-8-sig"))
        for table, keys in keys_by_table.items():
            for key in keys.split():
                (data.setdefault(table, {}) if table else data).pop(key, None)
        return json.dumps(data, default=str)  # the order of a package's `exports` matters

    try:
        return effect(old) == effect(new)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
