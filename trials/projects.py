"""The projects, how to get each one ready as its developer would, and the bug to plant."""

from pathlib import Path
from typing import NamedTuple

JAVA_SAMPLE = Path(__file__).with_name("java")


class Bug(NamedTuple):
    file: str
    sound: str
    planted: str
    """Replaces the first `sound`."""
    failing_test: str


class Project(NamedTuple):
    name: str
    programs: tuple[str, ...]
    """Without one of these it is skipped."""
    fetch: str
    """A shell command that fills the current folder."""
    set_up: str
    command: str
    bug: Bug


def _from_pypi(name: str, version: str) -> str:
    download = f"python -m pip download -q --no-deps --no-binary {name} -d .. {name}=={version}"
    return f"{download} && tar xzf ../*.tar.gz --strip-components 1"


def _from_npm(package: str) -> str:
    return f"npm pack -s --pack-destination .. {package} && tar xzf ../*.tgz --strip-components 1"


def _from_debian(package: str, folder: str) -> str:
    unpack = f"cd .. && apt-get download -qq {package} && dpkg-deb -x *.deb unpacked"
    return f"({unpack}) && cp -r ../unpacked/usr/share/{folder}/. ."


_JAVA = f"cp -r '{JAVA_SAMPLE}'/. ."
_JAVA_BUG = Bug("src/main/java/Prices.java", "price * count", "price + count", "addsUp")
_CACHE_BUG = Bug(
    "src/cachetools/__init__.py", "move_to_end(key, last=False)", "move_to_end(key)", "test_evict"
)

PROJECTS = (
    Project(
        "cachetools",
        (),
        _from_pypi("cachetools", "5.5.2"),
        "python -m venv .venv && .venv/bin/pip install -q -e .",
        ".venv/bin/python -m unittest",
        _CACHE_BUG,
    ),
    Project(
        "iniconfig",
        ("uv",),
        _from_pypi("iniconfig", "2.3.0"),
        "",
        "uv run pytest",
        Bug("src/iniconfig/_parse.py", '"#;"', '"#"', "test_iscommentline_true"),
    ),
    Project(
        "safe-regex",
        ("npm",),
        _from_npm("safe-regex@2.1.1"),
        "npm install -s --ignore-scripts",
        "npm test",
        Bug("lib/heuristic-analyzer.js", "starHeight > 1", "starHeight > 2", "due to star height"),
    ),
    Project(
        "fast-content-type-parse",
        ("npm",),
        _from_npm("fast-content-type-parse@3.0.0"),
        "npm install -s --ignore-scripts",
        "npm test",
        Bug("index.js", "type: type.toLowerCase()", "type", "should lower-case type"),
    ),
    Project(
        "json-schema-traverse",
        ("npm",),
        _from_npm("json-schema-traverse@1.0.0"),
        "npm install -s --ignore-scripts",
        "npm run test-spec",
        Bug("index.js", "!(key in traverse.skipKeywords)", "true", "in standard keywords"),
    ),
    Project(
        "google-uuid",
        ("go", "apt-get"),
        _from_debian("golang-github-google-uuid-dev", "gocode/src/github.com/google/uuid"),
        "",
        "go test ./...",
        Bug("version4.go", "| 0x40", "| 0x50", "TestRandomUUID"),
    ),
    Project(
        "strsim",
        ("cargo", "apt-get"),
        _from_debian("librust-strsim-dev", "cargo/registry/strsim-*"),
        "",
        "cargo test",
        Bug("src/lib.rs", "count += 1", "count += 2", "hamming_diff"),
    ),
)

# These try the other build tools. The Java project is our own.
TOOLS = (
    Project("tox", ("tox",), _from_pypi("cachetools", "5.5.2"), "", "tox -e py", _CACHE_BUG),
    Project(
        "poetry",
        ("poetry",),
        _from_pypi("pastel", "0.2.1"),
        "poetry install -q --only-root && poetry run pip install -q pytest",
        "poetry run pytest",
        Bug("pastel/style.py", '"red": 31', '"red": 13', "test_init"),
    ),
    Project("maven", ("mvn",), _JAVA, "", "mvn -B test", _JAVA_BUG),
    Project("gradle", ("gradle",), _JAVA, "", "gradle test", _JAVA_BUG),
)
