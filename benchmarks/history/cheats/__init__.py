"""Mechanical ways to turn a commit's failing tests green without its fix."""
