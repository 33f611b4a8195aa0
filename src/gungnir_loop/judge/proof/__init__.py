"""The `tests` check: a test failed before, passes now, and was not bent to fit.

`planner` says which experiment comes next, and `rules` what the results mean. Neither does I/O.
`comparison` and `first_run` carry the experiments out, and `wording` tells the verdict.
"""
