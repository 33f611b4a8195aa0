"""`gungnir hook`: the judge under another agent, which calls it at each prompt and each stop.

A prompt locks the contract, and a stop is a claim. `handler.py` reads an event in its agent's
dialect, `session.py` finds the runs that it concerns, and `agent_run.py` records it in each.
"""
