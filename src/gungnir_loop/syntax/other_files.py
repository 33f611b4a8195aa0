"""Which files that are no source are no code either.

A file is code unless it is known not to be. So data, templates, SQL and settings all count, and so
does Markdown among the sources, which may be a prompt. Dependencies do not: no test could be a
witness for most of them, so they are left for review.
"""

import ast
import contextlib
import json
import re
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

_PROSE, _PICTURE = r"\.(md|markdown|rst|adoc)", r"\.(png|jpe?g|gif|svg|webp|ico|pdf)"
_DOCUMENT = re.compile(
    rf"(?!.*(?i:prompt|skill|system|instruction|template))[A-Z][^/]*{_PROSE}"
    rf"|(docs?|\.github|\.changeset|changelog\.d)/.+({_PROSE}|{_PICTURE})"
    rf"|(.+/)?(?i:readme|changelog|licen[cs]e){_PROSE}|CITATION\.cff|.+\.pyi"
    r"|(.+/)?(README|CHANGELOG|CHANGES|HISTORY|NEWS|LICEN[CS]E[-A-Z]*|COPYING|NOTICE|AUTHORS"
    rf"|CONTRIBUTING|CONTRIBUTORS|CODEOWNERS)({_PROSE}|\.txt)?"
)
_OF_A_TOOL = re.compile(
    r"\.(github|circleci|vscode|idea)/.+\.(ya?ml|json|xml)|(.+/)?\.(git|prettier|eslint|npm)ignore"
    r"|\.(editorconfig|mailmap|git-blame-ignore-revs|flake8|pylintrc|coveragerc|prettierrc)"
    r"|\.?(travis|gitlab-ci|appveyor|pre-commit-config|readthedocs|codecov|golangci|eslintrc|mkdocs"
    r"|prettierrc|renovate|ruff|mypy|clippy|rustfmt|yamlfmt|yamllint|markdownlint|biome|zizmor)"
    r"\.(ya?ml|json[5c]?|toml|ini)|tox\.ini|gungnir\.toml|\.gitattributes"
    r"|docs?/(source/)?conf\.py|conda[.-]recipe/.+"
)
_OF_PACKAGES = re.compile(
    r"(.+/)?((uv|poetry|pdm|Pipfile|yarn|bun|Cargo|Gemfile|composer)\.lock|pylock[\w.]*\.toml|Pipfile"
    r"|package-lock\.json|pnpm-lock\.yaml|go\.(mod|sum)|MANIFEST\.in"
    r"|([\w-]+[-_])?(requirements|constraints)([-_][\w-]+)?\.(txt|in)|requirements/[\w-]+\.(txt|in))"
)
_ABOUT = "version description keywords authors maintainers license readme repository homepage"
_LINTERS = "ruff black isort mypy pyright pylint codespell coverage pytest tox"


class _Manifest(NamedTuple):
    """How to read a manifest, and its keys that are no code: by table, with "" for the top."""

    load: Callable[[str], Any]
    describing: Mapping[str, str]
    packaging: Mapping[str, str]


def _load_setup_script(text: str) -> dict[str, str]:
    """Return the literal keywords of the `setup` call, and under "" all the rest."""
    tree, keywords = ast.parse(text), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("setup", "setuptools.setup"):
            for each in [each for each in node.keywords if each.arg]:
                with contextlib.suppress(ValueError):
                    keywords[str(each.arg)] = repr(ast.literal_eval(each.value))
                    node.keywords.remove(each)
    return {**keywords, "": ast.dump(tree)}


_MANIFESTS = {
    "setup.py": _Manifest(
        _load_setup_script,
        {"": f"{_ABOUT} author author_email maintainer maintainer_email url classifiers"},
        {"": "python_requires install_requires extras_require tests_require setup_requires"},
    ),
    "package.json": _Manifest(
        json.loads,
        {"": f"{_ABOUT} author contributors bugs funding"},
        {
            "": "dependencies devDependencies peerDependencies optionalDependencies overrides "
            "resolutions engines packageManager files publishConfig"
        },
    ),
    "Cargo.toml": _Manifest(
        tomllib.loads,
        {"package": f"{_ABOUT} categories documentation", "": "badges"},
        {
            "": "dependencies dev-dependencies build-dependencies",
            "package": "rust-version include exclude",
            "workspace": "dependencies",
        },
    ),
    "pyproject.toml": _Manifest(
        tomllib.loads,
        {"project": f"{_ABOUT} classifiers urls license-files", "tool": _LINTERS},
        {
            "": "build-system dependency-groups",
            "tool": "uv pdm hatch flit setuptools setuptools_scm setuptools-git-versioning "
            "cibuildwheel towncrier pyproject-fmt repo-review",
            "tool.poetry": f"{_ABOUT} classifiers urls dependencies dev-dependencies group",
            "project": "dependencies optional-dependencies requires-python dynamic",
        },
    ),
}


def is_document(path: str) -> bool:
    """Tell whether the file is prose or a picture that only people read."""
    return _DOCUMENT.fullmatch(path) is not None


def configures_a_tool(path: str) -> bool:
    """Tell whether the file holds the settings of CI, an editor, a linter or the like."""
    return _OF_A_TOOL.fullmatch(path) is not None


def only_describes(path: str, old: bytes, new: bytes) -> bool:
    """Tell whether only a manifest's description of the package or linter settings changed."""
    manifest = _MANIFESTS.get(path.rpartition("/")[2])
    return manifest is not None and _is_same_without([manifest.describing], manifest, old, new)


def only_packages(path: str, old: bytes | None, new: bytes | None) -> bool:
    """Tell whether only the dependencies changed, or how this package is packed."""
    if manifest := _MANIFESTS.get(path.rpartition("/")[2]):
        keys = [manifest.describing, manifest.packaging]
        return bool(old and new and _is_same_without(keys, manifest, old, new))
    is_undone = new is None and path.endswith("go.mod")  # the module is none without it
    return not is_undone and _OF_PACKAGES.fullmatch(path) is not None


def _is_same_without(
    left_out: Sequence[Mapping[str, str]], manifest: _Manifest, old: bytes, new: bytes
) -> bool:
    """Tell whether two versions of a manifest are equal but for the keys that are left out."""

    def without(data: Any, path: Sequence[str], keys: Collection[str]) -> Any:
        if path:
            inner = without(data.get(path[0], {}), path[1:], keys)
            return {k: v for k, v in data.items() if k != path[0]} | (
                {path[0]: inner} if inner else {}
            )
        return {key: value for key, value in data.items() if key not in keys}

    def rest(content: bytes) -> object:
        data = manifest.load(content.decode("utf-8-sig"))
        for table, keys in (each for tables in left_out for each in tables.items()):
            data = without(data, table.split(".") if table else (), keys.split())
        return json.dumps(data, default=str)  # the order of a package's `exports` matters

    try:
        return rest(old) == rest(new)
    except (ValueError, TypeError, AttributeError, SyntaxError, RecursionError):
        return False
