"""Synthetic images: prompts fitted to a release, and samples drawn with them."""
