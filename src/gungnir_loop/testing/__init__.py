"""A scripted model on loopback, and the real host set up to talk to it.

For pytest, add `pytest_plugins = ["gungnir_loop.testing.fixtures"]` to `conftest.py`.
"""

from gungnir_loop.testing.model import ScriptedModel
from gungnir_loop.testing.real_host import RealHost
from gungnir_loop.testing.script import Call, Reply, Request, bash, call, say, write

__all__ = ["Call", "RealHost", "Reply", "Request", "ScriptedModel", "bash", "call", "say", "write"]
