"""Gungnir beside the stock driver. `docs/internals/benchmarks.md` has the method."""
