"""Frozen public image models and their weights."""
