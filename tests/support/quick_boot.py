"""Booting hosts is most of the suite's time, so it is made as cheap as each test allows."""

import contextlib
import os
import subprocess
from unittest import mock

import pytest
from click.testing import CliRunner

from gungnir_loop.cli import main
from gungnir_loop.host import overlays
from gungnir_loop.testing import RealHost

_SPARE_ROWS = (
    *("otel", "session-telemetry-otel", "plugin-manager", "tool-plugin-manager", "hmr"),
    *("typert", "typert-gateway", "typert-loader", "remote-access", "llm-pi-ai", "mcp-resources"),
    *("web", "web-search-deepseek", "web-deepseek-api", "web-fetch-http", "tool-web"),
    *("ptc-runtime", "workflow-ptc", "tool-workflow", "skill", "skill-filesystem", "tool-skill"),
    *("attachment-local", "image-offload", "pwsh-sandbox", "tool-pwsh"),
    *("deepseek-account", "llm-deepseek-account", "authorization", "command-feedback"),
    *("session-title", "session-projection-cache", "config-editor"),
    *("storage", "storage-json", "storage-domain", "settings", "user-questions", "plan-mode"),
    *("tool-working-directory", "tool-fs-search", "tool-todo", "agent-instructions"),
    *("command-goal", "command-compact"),
)
# Otherwise the machine's load would decide what comes before the first request.
_BASELINE_FIRST = {"GUNGNIR_BACKGROUND_BASELINE": "0"}


class LeanHost(RealHost):
    """The real host without its spare rows, but for those in `keep`."""

    def __init__(self, root, model, keep=()):
        super().__init__(root, model)
        self.env |= _BASELINE_FIRST
        self.home.mkdir(exist_ok=True)
        off = [{"id": row, "disabled": True} for row in _SPARE_ROWS if row not in keep]
        overlays.write_patch(self.home / "cordis.patch.yml", off)

    def gungnir(self, *arguments):
        return in_this_process(self, *arguments)

    gungnir_apart = RealHost.gungnir
    """In a process of its own: for a test of the process, or from a thread."""


def invoke(host, *arguments):
    """`gungnir ARGUMENTS`, without the start of an interpreter. Gives click's result."""
    with contextlib.chdir(host.workspace), mock.patch.dict(os.environ, host.env, clear=True):
        words, run_task = list(map(str, arguments)), getattr(host, "run_task", None)
        return CliRunner().invoke(main, words, catch_exceptions=False, obj=run_task)


def in_this_process(host, *arguments):
    """The same, with the result that a process gives."""
    ran = invoke(host, *arguments)
    return subprocess.CompletedProcess(arguments, ran.exit_code, ran.stdout, ran.stderr)


def pytest_configure(config):
    for marker in (
        "whole_host: the host has all its rows, and each command a process of its own",
        "host_rows(*ids): spare rows that this test needs",
    ):
        config.addinivalue_line("markers", marker)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    return (yield) + 1  # many tests wait for a limit to run out


@pytest.fixture(scope="session", autouse=True)
def _node_settings(tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NODE_COMPILE_CACHE", str(shared / "compiled"))
        # Or the host unpacks its native modules, 80 MB, into each scratch HOME.
        patch.setenv("PKG_NATIVE_CACHE_PATH", str(shared / "unpacked"))
        patch.setenv("NODE_OPTIONS", "--v8-pool-size=1")  # the other workers have the other cores
        yield


@pytest.fixture
def host(request, tmp_path, model):
    if request.node.get_closest_marker("whole_host"):
        whole = RealHost(tmp_path, model)
        whole.env |= _BASELINE_FIRST
        return whole
    keep = [row for mark in request.node.iter_markers("host_rows") for row in mark.args]
    return LeanHost(tmp_path, model, keep)
