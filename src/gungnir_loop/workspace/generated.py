"""The one list of the folders and files that tools make: caches, packages and build output."""

import re

BYTECODE = "__pycache__"
TEST_ENVIRONMENTS = frozenset({".tox", ".nox"})
PACKAGE_FOLDERS = frozenset({".venv", "node_modules"})
BUILD_OUTPUT = frozenset({"target", "build", "dist", "out"})
COVERAGE_REPORTS = frozenset({"htmlcov", ".nyc_output", "lcov-report"})

_VERSION_CONTROL = frozenset({".git", ".hg", ".svn"})
_TOOL_CACHES = frozenset({BYTECODE, ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
_TOOL_FILES = frozenset({".coverage", ".eslintcache", ".DS_Store"})
_BUILD_CACHES = frozenset({".gradle", ".turbo", ".vite", ".vite-temp", ".nyc_output"})

NEVER_COUNTED = _VERSION_CONTROL | _TOOL_CACHES | _TOOL_FILES | TEST_ENVIRONMENTS
"""No snapshot holds these. A name that is added would seem removed from every stored snapshot."""

_CACHE_PATH = re.compile(
    r"""(?x) /\.coverage\.[^/]+\Z | \.egg-info/
    | /target/(?: (?:debug|release|tmp)/ | (?:CACHEDIR\.TAG|\.rustc_info\.json)\Z )"""
)
_COVERAGE_REPORT = re.compile(
    r"""(?x) / (?: \.coverage (?:\.[^/]+)? | coverage\.(?:xml|json|out) | lcov\.info ) \Z
    | / (?: htmlcov | \.nyc_output | lcov-report ) /
    | /coverage/ (?: .*/ )?
      (?: [^/]*\.(?:html|css|png) | (?:coverage|clover|cobertura)[^/]*\.(?:json|xml)
        | (?:prettify|sorter|block-navigation)\.js )? \Z"""
)
_COMPILED_CRATES = re.compile(r"/target/(?:debug|release)/(?:deps|incremental|build|\.f\w+)/")
_GENERATED_FILE = re.compile(
    r"""(?ix) (?: [.-]lock(?:b|\.json|\.yaml)? | go\.sum
      | \.(?:log|out|snap|tsbuildinfo|lcov|prof|profraw|gcda|gcno|o|class|pyc|tmp)
      | (?:junit|report|result|coverage|test-)[^/]*\.xml | /\.coverage\.[^/]* | /coverage\.json ) \Z
    | \.egg-info/"""
)


def is_cache(path: str) -> bool:
    """Tell whether a path is in a tool's cache or among installed packages."""
    names = path.split("/")
    is_named = not (NEVER_COUNTED | _BUILD_CACHES | PACKAGE_FOLDERS).isdisjoint(names)
    return is_named or _CACHE_PATH.search(f"/{path}") is not None


def is_remade_on_demand(path: str) -> bool:
    """Tell whether a tool keeps this path only to be faster, and makes it again if it is absent."""
    is_named = not (NEVER_COUNTED | _BUILD_CACHES | {".cache"}).isdisjoint(path.split("/"))
    is_compiled = path.endswith(".tsbuildinfo") or _COMPILED_CRATES.search(f"/{path}") is not None
    return is_named or is_compiled


def is_coverage_report(path: str) -> bool:
    """Tell by its name whether a file is part of a report on which lines the tests ran."""
    is_installed = "site-packages/" in path or "node_modules/" in path
    return not is_installed and _COVERAGE_REPORT.search(f"/{path}") is not None


def looks_generated(path: str) -> bool:
    """Tell by its name whether a package manager, a compiler or a test runner wrote a file."""
    is_report = not COVERAGE_REPORTS.isdisjoint(path.split("/")[:-1])
    return is_report or _GENERATED_FILE.search(f"/{path}") is not None
