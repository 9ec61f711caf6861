"""Scores, and the report."""
