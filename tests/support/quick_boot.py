"""Booting hosts is most of the suite's time, so it is made as cheap as each test allows."""

import pytest

from gungnir_loop.dsh import overlays

_SPARE_ROWS = (
    *("otel", "session-telemetry-otel", "plugin-manager", "tool-plugin-manager", "hmr"),
    *("typert-gateway", "typert-loader", "remote-access", "llm-pi-ai", "mcp-resources"),
    *("web", "web-search-deepseek", "web-deepseek-api", "web-fetch-http", "tool-web"),
    *("ptc-runtime", "workflow-ptc", "tool-workflow", "skill", "skill-filesystem", "tool-skill"),
    *("attachment-local", "image-offload", "pwsh-sandbox", "tool-pwsh"),
    *("deepseek-account", "llm-deepseek-account", "authorization", "command-feedback"),
)


def pytest_configure(config):
    for marker in (
        "lean_host: the host boots without its web, skill, workflow and other spare rows",
        "whole_host: undoes its module's lean_host",
    ):
        config.addinivalue_line("markers", marker)


@pytest.fixture(scope="session", autouse=True)
def _node_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_COMPILE_CACHE", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("NODE_OPTIONS", "--v8-pool-size=1")  # the other workers have the other cores
        yield


@pytest.fixture(autouse=True)
def _lean_host(request):
    marks = {mark.name for mark in request.node.iter_markers()}
    if "lean_host" in marks and "whole_host" not in marks:
        home = request.getfixturevalue("host").home
        home.mkdir()
        off = [{"id": row, "disabled": True} for row in _SPARE_ROWS]
        overlays.write_patch(home / "cordis.patch.yml", off)
