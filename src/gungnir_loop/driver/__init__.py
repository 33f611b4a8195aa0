"""The loop, written against the `Host` protocol. It does no I/O of its own and stores nothing."""
