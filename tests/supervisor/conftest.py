import pytest
from support.proving import Case, console
from support.quick_boot import LeanHost

from gungnir_loop.testing import ScriptedModel

NEEDED_ROWS = ("llm-pi-ai", "tool-fs-search", "command-compact", "command-goal", "tool-todo")


@pytest.fixture(scope="package")
def shared_console(tmp_path_factory):
    with ScriptedModel() as model:
        host = LeanHost(tmp_path_factory.mktemp("console"), model, NEEDED_ROWS)
        retry = {
            "mode": "normal",
            "maxRetries": 1000,
            "backoff": {"initialDelayMs": 1, "maxDelayMs": 20},
        }
        host.patch({"id": "llm-deepseek", "config": {"retryPolicy": retry}})
        route = {
            "api": "openai-completions",
            "baseURL": f"{model.url}/v1",
            "apiKeyEnv": "DEEPSEEK_API_KEY",
            "models": [{"id": "tiny", "contextWindow": 131072, "maxTokens": 8192}],
            "retryPolicy": retry,
        }
        host.patch({"id": "llm-pi-ai", "config": {"providers": {"openai-wire": route}}})
        with console(host) as opened:
            yield opened


@pytest.fixture
def case(shared_console, tmp_path):
    opened = Case(shared_console, tmp_path)
    yield opened
    opened.ask("close")
