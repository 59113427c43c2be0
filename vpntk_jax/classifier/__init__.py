"""The classifier's pure parts. Its passes over sensitive rows are in `boundary/classifier/`."""
