import pytest
from support.plans import Project
from support.tries_without_host import HostlessTries


@pytest.fixture
def project(host):
    return Project(host)


@pytest.fixture
def tries(host):
    """With it, `plan run` boots no host."""
    tries = HostlessTries()
    host.run_task = tries.run_task
    return tries
