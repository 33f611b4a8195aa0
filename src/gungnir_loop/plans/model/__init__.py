"""A plan as its author wrote it.

This package reads `plan.toml`, refuses a plan that could not be carried out, and reads and writes
the plan's folder.
"""
