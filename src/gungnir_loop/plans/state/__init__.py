"""Where a plan stands.

Its events fold to a state, and rules over that state say which step comes next.
"""
