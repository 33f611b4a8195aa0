"""The evidence of a run or a plan, as a file.

People get one HTML page, and CI systems get JUnit XML. Nothing here changes a verdict.
"""
