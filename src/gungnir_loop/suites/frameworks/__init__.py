"""The test runners that are built in, with a file for each language or tool."""
