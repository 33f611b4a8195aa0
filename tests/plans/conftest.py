import pytest
from support.plans import Project
from support.tries_without_host import HostlessTries

from gungnir_loop.plans.running import PlanRun


@pytest.fixture
def project(host):
    return Project(host)


@pytest.fixture
def tries(monkeypatch):
    """With it, `plan run` boots no host."""
    tries = HostlessTries()
    monkeypatch.setattr(PlanRun, "_session", lambda *given: tries.session(*given))
    return tries
