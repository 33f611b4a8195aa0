"""Fixtures for pytest: `pytest_plugins = ["gungnir_loop.testing.fixtures"]`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from gungnir_loop.testing import RealHost, ScriptedModel


@pytest.fixture
def model() -> Iterator[ScriptedModel]:
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def host(tmp_path: Path, model: ScriptedModel) -> RealHost:
    return RealHost(tmp_path, model)
