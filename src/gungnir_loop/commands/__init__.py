"""What each command does, apart from its options and its output.

The command line and the Python API both call this package. Only `run/` needs a host.
"""
