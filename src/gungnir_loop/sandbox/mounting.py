"""Old names of `workspace/views/mounts.py`, until their last importers have moved."""

from gungnir_loop.workspace.views.mounts import can_mount as can_mount
from gungnir_loop.workspace.views.mounts import entering as entering
from gungnir_loop.workspace.views.mounts import has_namespaces as has_namespaces
from gungnir_loop.workspace.views.mounts import looking_into as looking_into
from gungnir_loop.workspace.views.mounts import mount_later as mount_later
