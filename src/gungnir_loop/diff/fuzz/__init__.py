"""Finds differences between the drivers by making up scenarios, and shrinks those that differ."""
