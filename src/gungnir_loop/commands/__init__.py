"""What users run with no host and no model: check, changes, undo and prune."""
