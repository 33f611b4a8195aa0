"""Confining commands: what they may write, what they may see, and what a denial looks like."""
