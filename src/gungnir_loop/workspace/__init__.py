"""The user's files.

This package says which files count, saves them as snapshots, tells two snapshots apart, and writes
a change back without losing anything.
"""
