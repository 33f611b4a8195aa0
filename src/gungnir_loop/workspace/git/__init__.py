"""Reading and writing git repositories, through the `git` program.

Only `command.py` starts it, in such a way that no program which a repository names can run.
"""
