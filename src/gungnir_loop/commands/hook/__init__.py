"""`gungnir hook`: the judge under another agent, which calls it at each prompt and each stop.

A prompt locks the contract, and a stop is a claim. `dialects/` has a file for each agent.
"""
