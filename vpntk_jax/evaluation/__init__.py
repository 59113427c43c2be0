"""Scores on real data. Nothing here is private."""
