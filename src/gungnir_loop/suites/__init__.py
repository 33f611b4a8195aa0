"""Running a user's test command, and reading from it how each test did.

`frameworks/` has a file for each test runner. `hooks/` is the code that a runner loads to write its
report. Nothing here decides whether work is done.
"""
