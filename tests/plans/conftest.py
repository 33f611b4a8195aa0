import pytest
from support.plans import Project


@pytest.fixture
def project(host):
    return Project(host)
