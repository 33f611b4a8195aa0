"""Entry point `prove`."""
