"""A plan's events, their fold, and what follows from it."""
