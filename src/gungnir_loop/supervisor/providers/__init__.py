"""Outlasting a provider: outages, bad replies, and usage that is missing or tells of a cut."""
