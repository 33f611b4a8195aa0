"""The `tests` check: a test failed before, passes now, and was not bent to fit."""
