"""The agent loop: a turn, its steps, their requests and their tool calls.

It is written against the `Host` protocol, so it does no I/O of its own and stores nothing.
"""
