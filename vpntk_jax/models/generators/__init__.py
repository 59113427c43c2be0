"""Frozen public generators, one file each, behind one protocol."""
