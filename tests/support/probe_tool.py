"""Tools whose timing and results a scripted reply can dictate. See `probe_tool.mjs`."""

from pathlib import Path

from gungnir_loop.testing import call


def add_probes(host, marking=()):
    """Session events of the types in `marking` leave their type as a mark."""
    plugin = Path(__file__).with_suffix(".mjs")
    row = {"id": "probe-tool", "name": str(plugin), "config": {"marking": list(marking)}}
    host.patch({"insert": [row]})


def probe(**arguments):
    return call("probe", **arguments)


def parallel_probe(**arguments):
    return call("parallel_probe", **arguments)


def marks(host):
    """The marks left so far, in order."""
    file = host.workspace / "marks.txt"
    return file.read_text().split() if file.exists() else []
