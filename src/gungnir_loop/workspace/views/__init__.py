"""Private, writable pictures of the workspace, which a command sees at the workspace's own path.

A view is a folder of ours that holds a copy of a snapshot's files, of the small ignored files and
of git's state. Large ignored folders are not copied: they lie under copy-on-write mounts. What a
command writes in a view stays there. This package fills the folder and says what to mount;
`sandbox/` makes the mounts.
"""
