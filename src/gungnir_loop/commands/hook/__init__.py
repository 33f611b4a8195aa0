"""`gungnir hook`: the judge under another agent, which calls it at each prompt and each stop."""
