"""An old name of `interface.py`, until its last importer has moved."""

from gungnir_loop.workspace.views.interface import Scene as Scene
