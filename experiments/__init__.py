"""One absl binary for each table or figure. Run one as `python -m experiments.NAME --help`."""
