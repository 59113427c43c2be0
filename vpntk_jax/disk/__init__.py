"""Atomic writes, and the containers that our files are stored in."""
