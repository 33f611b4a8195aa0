"""The merge that landing uses."""

from gungnir_loop.workspace.merging import merge_edits

merge = merge_edits
