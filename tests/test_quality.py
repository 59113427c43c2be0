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


@pytest.mark.parametrize(("allowed", "steps"), [(120, 900), (450, 900), (700, 1400), (9000, 1800)])
def test_a_painter_gets_twice_what_the_noise_allows_prompts(allowed, steps):
    assert QUALITIES["fast"].painting(128).length(allowed) == steps


@pytest.mark.parametrize(
    ("size", "refined", "painted", "laid_out"),
    [(32, 32, 32, 32), (64, 64, 64, 64), (128, 128, 96, 64), (256, 256, 192, 128)],
)
def test_large_painted_images_are_seen_smaller(size, refined, painted, laid_out):
    side = QUALITIES["fast"].backbone_input
    assert side(size, painted=False, laid_out=True) == refined
    assert side(size, painted=True) == painted
    assert side(size, painted=True, laid_out=True) == laid_out
