"""One fit to several hospitals' releases."""

import dataclasses
import json

import jax
import numpy as np
import optax
import pytest

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.core.synthesis import FitConfig, draw, prompt_fit
from vpntk_jax.synthesis.layouts import structures_in, structures_of
from vpntk_jax.synthesis.releases import together

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def site(small_release):
    """A release with these sizes by class, whose noise is `noise` times the stored one's. A class
    that the stored release lacks has the values of its first."""
    whole, random = small_release(), np.random.default_rng(0)

    def make(noise=1.0, **sizes):
        rows, counts = np.array([name == "spot" for name in sizes], int), list(sizes.values())
        means = whole.sums["whole.pixels"][rows] / whole.counts[rows, None, None]
        sums = means * np.reshape(counts, (-1, 1, 1)) + 1e-3 * random.normal(size=means.shape)
        spends = (
            dataclasses.replace(spend, noise_stddev=noise * spend.noise_stddev)
            for spend in whole.privacy.mechanisms
        )
        structure, head = whole.layout.structure, whole.labeller.head
        by_class = ("templates", "poses", "shares", "centres", "spreads")
        structure = structure._replace(**{n: getattr(structure, n)[rows] for n in by_class})
        head = head._replace(weights=head.weights[rows], counts=np.array(counts, float))
        return small_release(
            classes=tuple(sizes),
            counts=np.array(counts, float),
            sums={"whole.pixels": sums.astype(np.float32)},
            privacy=dataclasses.replace(
                whole.privacy, rho=whole.privacy.rho / noise**2, mechanisms=tuple(spends)
            ),
            layout=whole.layout._replace(structure=structure),
            labeller=whole.labeller._replace(head=head),
            stored_checksum=None,
        )

    return make


def test_a_sites_say_follows_its_size_and_falls_with_its_noise(site):
    large = together([site(clear=9000, spot=3000), site(clear=3000, spot=3000)])
    assert large.shares[0] == pytest.approx([0.75, 0.5], abs=0.02)
    noisy = together([site(clear=300, spot=300), site(30, clear=300, spot=300)])
    assert (noisy.shares[0] > 0.95).all()
    # A noisy site adds little, and takes nothing away.
    alone = together(noisy.parts[0]).sizes_over_noise
    assert noisy.sizes_over_noise == pytest.approx(alone, rel=0.01)


def test_a_class_that_a_site_lacks_or_has_not_seen_comes_from_the_others(site):
    releases = together([site(clear=300, spot=-2), site(spot=300), site(other=300, clear=300)])
    assert releases.classes == ("clear", "spot", "other")
    np.testing.assert_allclose(releases.shares.T, [[0.5, 0, 0.5], [0, 1, 0], [0, 0, 1]], atol=0.01)
    wanted = releases.parts[1].sums["whole.pixels"][0] / 300
    np.testing.assert_allclose(releases.targets["whole.pixels@1"].means[1], wanted, atol=1e-5)


def test_a_class_that_is_spelled_in_two_ways_is_one_unless_a_site_tells_them_apart(site):
    assert together([site(no_spot=9, spot=9), site(NoSpot=9)]).classes == ("no_spot", "spot")
    assert together([site(a=9, A=9), site(A=9)]).rows.tolist() == [[0, 1], [-1, 0]]


def test_the_labeller_is_the_sites_own_together_if_they_link_every_class(site):
    first = site(clear=300, spot=300)
    features = np.random.default_rng(0).random((5, first.labeller.head.width))
    both = together([first, site(spot=300, clear=300)]).labeller.head
    own = first.labeller.head.probabilities(features)
    np.testing.assert_allclose(both.probabilities(features), own, atol=1e-3)
    assert together([first, site(a=300, b=300)]).labeller is None


def test_each_layout_is_of_its_class_at_a_site_that_has_it(site):
    def flat(release, *levels):
        structure = release.layout.structure
        templates = np.zeros_like(structure.templates) + np.reshape(levels, (-1, 1, 1, 1))
        structure = structure._replace(templates=templates, poses=0 * structure.poses)
        return dataclasses.replace(release, layout=release.layout._replace(structure=structure))

    releases = together([flat(site(spot=900, clear=2700), 0.8, -0.8), flat(site(clear=900), 0)])
    layouts = structures_in(jax.device_get(structures_of(releases).stored()))
    levels = jax.jit(layouts.draw)(KEY, np.arange(400) % 2)[0].mean(axis=(1, 2, 3))
    assert levels[::2].min() > 0.5
    assert np.mean(levels[1::2] < -0.4) == pytest.approx(0.75, abs=0.1)


def test_the_core_fits_to_all_and_draws_every_class(site, generator):
    sites = [site(clear=300, spot=300), site(2, spot=300, other=300)]
    config = FitConfig(images_per_step=12, mapping="random", steps=40)
    algorithm = prompt_fit(sites, generator, optax.adam(1e-2), config)
    state, losses = algorithm.run(KEY)
    assert losses[-10:].mean() < losses[:10].mean()
    assert np.bincount(draw(algorithm, state, KEY, count=6)[1]).tolist() == [2, 2, 2]


@pytest.mark.parametrize(("disjoint", "times"), [(False, 1.25), (True, 1)])
def test_the_claim_is_the_composition_unless_no_person_is_in_two(
    site, generator, tmp_path, disjoint, times
):
    sites = site(clear=300, spot=300), site(2, spot=300, other=300)
    folders = [one.save(tmp_path / name).parent for one, name in zip(sites, "ab", strict=True)]
    tuning = {"generator": generator, "mapping": "random", "steps": 2, "images_per_step": 4}
    vpntk_jax.fit(",".join(map(str, folders)), out=tmp_path / "run", disjoint=disjoint, **tuning)
    claim = json.loads((tmp_path / "run" / "privacy.json").read_text())
    assert claim["rho"] == pytest.approx(times * sites[0].privacy.rho)
    assert (len(claim["sites"]), claim["disjoint"]) == (2, disjoint)


def test_a_site_whose_looks_chose_another_size_still_labels(site, generator):
    small, large = site(clear=200, spot=200), site(clear=900, spot=900)
    small = dataclasses.replace(small, settings=dataclasses.replace(small.settings, size=64))
    releases = together([small, large])
    assert (releases.settings.size, list(releases.targets)) == (32, ["whole.pixels@1"])
    assert releases.shares.tolist() == [[0, 0], [1, 1]]
    assert releases.labeller.head.counts == pytest.approx([1100, 1100])
    assert releases.claim(disjoint=False).rho == pytest.approx(2 * large.privacy.rho)
    config = FitConfig(images_per_step=4, mapping="random", steps=2)
    algorithm = prompt_fit([small, large], generator, config=config)
    assert draw(algorithm, algorithm.run(KEY)[0], KEY, count=2)[0].shape[1] == 32


def test_releases_that_do_not_go_together_are_refused_with_the_cause(site):
    first = site(clear=300, spot=300)
    larger = dataclasses.replace(first.settings, size=64)
    for other, cause in [
        (first, "same spend"),
        (dataclasses.replace(site(other=300), settings=larger), "no shape has every class"),
    ]:
        with pytest.raises(InputError, match=cause):
            together([first, other])
