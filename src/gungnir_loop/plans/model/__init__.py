"""The plan file and its soundness."""
