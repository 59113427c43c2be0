"""The classifier's passes over sensitive rows. Its pure parts are in `vpntk_jax.classifier`."""
