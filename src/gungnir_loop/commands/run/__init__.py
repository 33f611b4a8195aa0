"""What is behind `gungnir run`: one task, run to its true end in a headless host.

`task_run` leads. It starts a host for each attempt, and has the work delivered when the last ends.
"""
