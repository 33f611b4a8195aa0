"""The evidence of a run or a plan as a file: one HTML page for people, JUnit XML for CI systems."""
