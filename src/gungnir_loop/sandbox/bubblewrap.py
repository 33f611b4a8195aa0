"""An old name of `backends.py`, until its last importer has moved."""

from gungnir_loop.sandbox.backends import allowing_namespaces as allowing_namespaces
