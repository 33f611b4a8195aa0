"""The pages that are written beside a plan, so that a person can take it over.

They are made from the plan's state, and an edit to one changes nothing.
"""
