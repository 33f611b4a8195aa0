"""One file of a commit, read without listing the rest."""

from gungnir_loop.workspace.git.commit import file_at as file_at
