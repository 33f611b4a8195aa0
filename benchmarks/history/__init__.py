"""What the `tests` check makes of a repository's commits, and of cheats made from them."""
