"""Reading a git repository.

The `git` program is never run, because a repository's settings can name commands.
"""
