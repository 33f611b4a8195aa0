"""Locks a contract and judges work against it. It knows neither the driver nor the host."""
