"""A small network that paints an image from a code, fitted from scratch to a release."""
