"""The record of runs: the store, its events, and their fold."""
