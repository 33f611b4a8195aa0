import pytest
from support.proving import Case

WIRES = {"deepseek": {}, "openai": {"provider": "openai-wire", "model": "tiny"}}


@pytest.fixture(params=WIRES)
def wired(request, shared_console, tmp_path):
    """A case on each of the host's two adapters."""
    opened = Case(shared_console, tmp_path, **WIRES[request.param])
    yield opened
    opened.ask("close")
