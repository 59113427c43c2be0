"""The NTK embedding of images, and its private release."""
