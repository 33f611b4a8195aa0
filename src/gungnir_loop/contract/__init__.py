"""What "done" means for a task: its checks, its protected paths and its limits.

This package reads a contract from a file or from options, and names each fault with its cure.
"""
