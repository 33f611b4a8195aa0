"""Old names of `location.py`, until their last importers have moved."""

from gungnir_loop.workspace.views.location import hidden_in as hidden_in
from gungnir_loop.workspace.views.location import work_views_folder as work_views_folder
