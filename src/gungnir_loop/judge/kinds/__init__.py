"""The built-in kinds of check, a file for each."""
