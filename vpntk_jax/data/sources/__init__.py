"""Containers of examples: folders, archives, arrays and prepared data sets."""
