import pytest
from support.projects import Project
from support.sandbox import user, visible_path  # noqa: F401


@pytest.fixture
def project(user):  # noqa: F811
    return Project(user)
