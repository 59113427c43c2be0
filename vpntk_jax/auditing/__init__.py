"""An empirical attack on our own mechanisms."""
