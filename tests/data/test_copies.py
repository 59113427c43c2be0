import numpy as np

from vpntk_jax.data.checks import copies


def test_a_copy_of_wide_features_is_found_after_half_precision():
    features = 3 + np.random.default_rng(0).normal(size=(200, 384)).astype(np.float32)
    others = features[98:].astype(np.float16).astype(np.float32)
    assert list(copies.by_features(features[:100], others)) == [98, 99]
