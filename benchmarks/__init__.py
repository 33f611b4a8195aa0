"""Gungnir beside the stock driver. `docs/performance.md` has the method."""
