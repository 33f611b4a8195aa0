"""A file for each test runner that is built in."""
