"""Reading a git repository, with no `git` program."""
