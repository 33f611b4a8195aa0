"""All that knows DeepSeek Harness as a program.

This package installs profiles, starts the host, talks to our bundle in it, and reads session logs.
"""
