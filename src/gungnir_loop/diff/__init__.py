"""Comparing two drivers' behaviour: their logs, and scenarios run in the real host."""
