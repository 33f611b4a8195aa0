"""The record of runs and plans.

Events are only ever appended to the store. The state of a run is what its events fold to, so a
crash loses nothing that was recorded.
"""
