import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpntk_jax.classifier.descriptors import descriptor
from vpntk_jax.classifier.prior import made_up_images
from vpntk_jax.data.formats.pictures import to_signed
from vpntk_jax.models.backbones.vit import hastened
from vpntk_jax.runtime import halves

VALUES = np.random.default_rng(0).normal(size=(200, 300)).astype(np.float32)


def test_rounding_has_no_bias_and_shows_a_change_in_the_last_bit():
    found = np.asarray(halves.rounded(VALUES), np.float32)
    errors = found / VALUES - 1
    assert np.abs(errors).max() < 2**-7 and abs(errors.mean()) < 2**-14
    nudged = np.asarray(halves.rounded(np.nextafter(VALUES, np.float32(9))), np.float32)
    assert np.mean(found != nudged) > 0.3


def test_a_product_and_its_gradient_are_near_the_exact_ones():
    kernel = jnp.asarray(VALUES.T[:, :50], jnp.bfloat16)
    found, back = jax.vjp(lambda x: halves.product(x, kernel, kernel.T), VALUES)
    exact, exact_back = jax.vjp(lambda x: x @ kernel.astype(jnp.float32), VALUES)
    for ours, theirs in ((found, exact), (back(exact)[0], exact_back(exact)[0])):
        assert np.linalg.norm(ours - theirs) < 0.005 * np.linalg.norm(theirs)


@pytest.mark.parametrize("faster", [False, True])
def test_a_hastened_backbone_describes_alike_and_leaves_the_original(
    pretrained, faster, monkeypatch
):
    monkeypatch.setattr(halves, "are_faster", lambda: faster)
    backbone, images = pretrained("vit_s16", 32)[0], to_signed(made_up_images(32)[:8])
    found, exact = (jax.jit(descriptor)(b, images) for b in (hastened(backbone), backbone))
    assert (0 < np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact - exact[0])) == faster
    assert {weights.dtype for weights in jax.tree.leaves(backbone)} == {np.dtype("float32")}
