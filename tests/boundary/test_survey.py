"""What the first looks settle, and that they settle it by noised answers."""

import numpy as np
import pytest

from vpntk_jax import Dataset
from vpntk_jax.boundary.release import Wishes, first_looks
from vpntk_jax.privacy.accountant import Account
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.structure.model import Layout

OPEN = Wishes(None, None, None, None)


def cells(side, colour=True, count=200):
    """Discs that share an outline, each with a mark that lies anywhere inside."""
    random, places = np.random.default_rng(0), (np.indices((side, side))[:, None] + 0.5) / side
    marks = places - random.uniform(0.3, 0.7, (2, count, 1, 1))
    levels = 220 * (np.hypot(*places - 0.5) < 0.4) - 150 * (np.hypot(*marks) < 0.09) + 20
    return (levels[..., None] * ([1, 0.6, 0.8] if colour else [1, 1, 1])).clip(0).astype(np.uint8)


def looked_at(images, wishes=OPEN, epsilon=30):
    account = Account(make_budget(epsilon=epsilon, delta=1e-5))
    data = Dataset(images, np.arange(len(images)) % 2, classes=["a", "b"]).examples
    return first_looks(data, account, wishes), [spend.name for spend in account.spends]


@pytest.mark.parametrize(
    ("side", "colour", "shape"),
    [(28, False, (32, 1)), (60, True, (64, 3)), (96, True, (128, 3)), (260, False, (128, 1))],
)
def test_size_and_channels_follow_the_images(side, colour, shape, monkeypatch):
    monkeypatch.setattr("vpntk_jax.boundary.release.release_layout", lambda *_: (None, None))
    found, _ = looked_at(cells(side, colour), Wishes(None, None, True, False))
    assert (found.size, found.channels) == shape


def test_a_minority_in_colour_keeps_it():
    assert looked_at(np.concatenate([cells(32, False)[:140], cells(32)[140:]]))[0].channels == 3


def test_a_shared_outline_is_no_layout():
    found, names = looked_at(cells(32))
    assert (found.painted, found.turnable, found.layout) == (True, True, None)
    assert names == ["counts", "survey/side", "survey/colour", "survey/turns"]


@pytest.mark.parametrize(("colour", "painted", "size"), [(True, False, 64), (False, True, 128)])
def test_without_a_layout_only_photographs_are_left_to_prompts(colour, painted, size, monkeypatch):
    monkeypatch.setattr("vpntk_jax.boundary.release.release_layout", lambda *_: (None, None))
    upright = cells(96, colour)
    upright[:, :40] //= 3
    found, _ = looked_at(upright)
    assert (found.painted, found.turnable, found.size) == (painted, False, size)


def test_one_template_a_class_is_left_to_the_refiner(scans, monkeypatch):
    strong = Layout(0.5, None), None
    monkeypatch.setattr("vpntk_jax.boundary.release.release_layout", lambda *_: strong)
    assert not looked_at(scans[0])[0].painted
    asked = looked_at(scans[0], Wishes(None, None, None, True))[0]
    assert asked.painted and asked.layout.is_strong


def test_upright_images_are_never_turned(scans):
    found, _ = looked_at(scans[0], Wishes(None, None, False, True))
    assert (found.painted, found.turnable) == (True, False)


def test_under_heavy_noise_nothing_is_turned_or_made_grey():
    found, _ = looked_at(cells(32, colour=False), Wishes(None, None, False, True), epsilon=0.05)
    assert (found.turnable, found.channels) == (False, 3)


def test_small_classes_are_counted_again():
    found, names = looked_at(cells(32), Wishes(32, 3, False, False), epsilon=4)
    assert names == ["counts", "survey/counts"]
    assert found.counts.groups == pytest.approx([100, 100], abs=15)


def test_what_the_user_has_settled_costs_nothing():
    found, names = looked_at(cells(96), Wishes(256, 1, False, False))
    assert (found.size, found.channels, found.painted, names) == (256, 1, False, ["counts"])


def test_prompts_get_no_more_pixels_than_their_generator_has():
    assert looked_at(cells(96), Wishes(None, None, False, False))[0].size == 64
