"""Real agents' patches, put before the judge and the exam."""
