"""Running a command so that it cannot harm the machine.

This package says what a command may write and read, which variables it gets, and how to tell that
the sandbox denied it something.
"""
