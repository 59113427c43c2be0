"""The private classifier, and the diagnostics that say whether it will work."""
