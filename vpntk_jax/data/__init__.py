"""Labelled images and features, read in batches."""
