"""The forecast needs no file, so the command is the core's own function."""

from vpntk_jax.core.forecast import plan

__all__ = ["plan"]
