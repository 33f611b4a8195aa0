"""Telling, by its name, a file that a tool wrote."""

import re

_GENERATED = re.compile(
    r"""(?ix) (?: [.-]lock(?:b|\.json|\.yaml)? | go\.sum
      | \.(?:log|out|snap|tsbuildinfo|lcov|prof|profraw|gcda|gcno|o|class|pyc|tmp)
      | (?:junit|report|result|coverage|test-)[^/]*\.xml | /\.coverage\.[^/]* | /coverage\.json ) \Z
    | (?: \.egg-info | /htmlcov | /\.nyc_output | /lcov-report ) / """
)


def looks_generated(path: str) -> bool:
    """Package managers, compilers and test runners write such files, and people do not."""
    return _GENERATED.search(f"/{path}") is not None
