"""The user's files: which count, their digests, snapshots and changes."""
