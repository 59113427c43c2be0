"""One absl binary for each table or figure, on the public names of `vpntk_jax` alone.

Run one as `python -m experiments.NAME --help`.
"""
