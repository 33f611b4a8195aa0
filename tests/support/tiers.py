"""Which command runs a test.

| Tier | Run by | Holds |
|---|---|---|
| `quick` | `make quick`, and the two below | What needs neither a host nor a real test runner |
| `default` | `make test`, and the one below | What needs either |
| `all` | `GUNGNIR_TEST_ALL=1 make test` | More cases of a kind that the default run samples |

A test's fixtures give its tier. The marker `tier(NAME)` overrules them.
"""

import os

import pytest

EVERYTHING = bool(os.environ.get("GUNGNIR_TEST_ALL"))
TIERS = ("quick", "default", "all")
_COSTLY_FIXTURES = {"model", "shared_console", "real_logs", "visible_path", "browser"}


def sampled(cases, *kept):
    """For `parametrize`: the default run takes only the cases in `kept`."""
    cases = list(cases)
    assert all(each in cases for each in kept)
    breadth = pytest.mark.tier("all")
    return [
        case
        if case in kept
        else pytest.param(*(case if isinstance(case, tuple) else [case]), marks=breadth)
        for case in cases
    ]


def tier_of(test):
    if marker := test.get_closest_marker("tier"):
        return marker.args[0]
    needs_none = "tries" in test.fixturenames or _COSTLY_FIXTURES.isdisjoint(test.fixturenames)
    return "quick" if needs_none else "default"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only what needs no host or test runner")


def pytest_configure(config):
    config.addinivalue_line("markers", f"tier(name): one of {', '.join(TIERS)}")


def pytest_collection_modifyitems(config, items):
    widest = TIERS.index("quick" if config.option.quick else "all" if EVERYTHING else "default")
    config.hook.pytest_deselected(items=[it for it in items if TIERS.index(tier_of(it)) > widest])
    items[:] = [it for it in items if TIERS.index(tier_of(it)) <= widest]


@pytest.fixture(autouse=True)
def _no_host_in_a_quick_test(request, tmp_path_factory):
    """A host makes its compile cache as it starts, whichever process started it."""
    if tier_of(request.node) != "quick":
        yield
        return
    cache = tmp_path_factory.getbasetemp() / "compiled in a quick test"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_COMPILE_CACHE", str(cache))
        yield
    if cache.exists():
        cache.rename(tmp_path_factory.mktemp("compiled") / "cache")
        pytest.fail('a quick test started a host; mark it `@pytest.mark.tier("default")`')
