"""What source files say, read from their syntax trees. Nothing here runs or writes a file.

`languages/` has one file for each language. The other modules know none of them.
"""
