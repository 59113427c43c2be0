import pytest

from vpntk_jax.presets.quality import QUALITIES


@pytest.mark.parametrize(
    ("allowed", "refining", "prompting"),
    [(280, 280, 280), (2200, 1200, 2200), (6000, 2000, 3000), (25_000, 3000, 3000)],
)
def test_a_fit_grows_with_what_the_noise_allows(allowed, refining, prompting):
    fast = QUALITIES["fast"]
    assert fast.refining(32).length(allowed) == refining
    assert fast.prompting.length(allowed) == prompting
