"""Running a user's test command, and reading from it how each test did.

`frameworks/` describes each test runner. `hooks/` is the code that a runner loads to write its
report. Nothing here decides whether work is done.
"""
