"""Private, writable pictures of the workspace, in which checks run and the model works.

A view is a folder of ours that holds a snapshot's files, the ignored files and git's state. What a
command writes in a view stays there. There are four ways to show one:

| Way | The command sees it at | Large ignored folders are |
|---|---|---|
| Our own mounts | The workspace's path | The user's, under an overlay |
| Bubblewrap's mounts | The workspace's path | Copied once, and kept |
| A copy | Its own path | Copied once, and kept; files that name the old path are rewritten |
| In place | The user's own folder, into which old files are swapped | The user's |

`interface.py` is all that a check knows of this, and `open_view.py` reads the model's files
whichever way shows them. `view.py` keeps the folder of a view, be it the checks' (`check_view.py`)
or the model's (`work.py`). `ways.py` says how it is shown, `layout.py` chooses what goes into it,
and `mirror.py` writes that.
"""
