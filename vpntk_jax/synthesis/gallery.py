"""TEMPORARY: now files/gallery.py."""

from vpntk_jax.files.gallery import *  # noqa: F403
