"""Frozen public models, and the layers that they are made of."""
