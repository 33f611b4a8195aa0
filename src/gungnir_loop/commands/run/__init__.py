"""What is behind `gungnir run`: one task, run to its true end in a headless host.

`task_run.py` takes a `RunRequest` through its attempts, and has the work delivered. `attempts.py`
makes them in turn and `race.py` all at once. Either way `session.py` runs one host for each.
"""
