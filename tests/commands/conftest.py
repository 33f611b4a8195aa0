import pytest
from support.recorded_runs import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
