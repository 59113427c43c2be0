import hashlib
import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from vpntk_jax.data import decoding
from vpntk_jax.data.formats import pictures
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.sources.opening import open_images

SHAPES = [(32, 3), (96, 1)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    for number, side in enumerate([20, 32, 150, 530, 1100] * 2):
        picture = Image.fromarray(random.integers(256, size=(9, 9, 3), dtype=np.uint8))
        picture = picture.resize((side, side + number)).convert("RGB" if number < 5 else "L")
        picture.save(root / f"{number}.jpg")
    return root


@pytest.fixture
def decodes(monkeypatch):
    names, real = [], pictures.open_picture
    monkeypatch.setattr(pictures, "open_picture", lambda *a: names.append(a[0].name) or real(*a))
    return names


def test_one_decode_serves_the_check_and_every_pass(folder, decodes):
    source = open_images(folder)
    source.keep(*SHAPES)
    source.check()
    for shape in SHAPES * 4:
        assert np.shape(list(source.squares(*shape))) == (10, shape[0], *shape)
    assert sorted(decodes) == source.names


def test_a_share_checks_only_its_own_files(folder, decodes):
    open_images(folder).subset(np.array([1, 2, 7])).check()
    assert sorted(decodes) == ["1.jpg", "2.jpg", "7.jpg"]


@pytest.mark.parametrize("room", [0, 30_000, 2**30])
def test_pixels_depend_on_neither_row_nor_thread_nor_memory(folder, monkeypatch, room):
    shapes = [*SHAPES, (300, 3)]
    alone = [[next(open_images(p).squares(*s)) for p in sorted(folder.iterdir())] for s in shapes]
    monkeypatch.setattr(decoding, "MAX_KEPT_BYTES", room)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    source = open_images(folder)
    source.keep(*shapes)
    source.subset(np.arange(2, 9)).check()
    for shape, expected in zip(shapes * 2, alone * 2, strict=True):
        np.testing.assert_array_equal(list(source.squares(*shape)), expected)
    assert source.decoder.kept_bytes <= room + 2 * 300**2 * 3 * bool(room)


def test_an_old_model_gets_its_exact_pixels_and_a_draft_is_close(folder):
    expected = [
        ImageOps.fit(Image.open(path).convert("RGB"), (64, 64), Image.Resampling.BICUBIC)
        for path in sorted(folder.iterdir())
    ]
    old, new = (
        np.array(list(open_images(folder, preparation=stored).squares(64, 3)), int)
        for stored in (Preparation(), None)
    )
    np.testing.assert_array_equal(old, expected)
    assert 0 < np.abs(new - old).mean() < 0.5


def test_content_is_equal_for_exact_copies_alone(tmp_path):
    grey = np.random.default_rng(0).integers(255, size=(200, 300), dtype=np.uint8)
    edited, tinted = grey.copy(), np.dstack([grey] * 3)
    edited[0, 0] += 1  # Outside the thumbnail's square.
    tinted[0, 0, 1] += 1
    copies = {"a.png": grey, "b.bmp": grey, "c.png": np.dstack([grey] * 3)}
    others = {"d.png": edited, "e.png": tinted, "f.png": grey.reshape(300, 200)}
    for name, pixels in (copies | others).items():
        Image.fromarray(pixels).save(tmp_path / name)
    source = open_images(tmp_path)
    content = source.decoder.looks(source.rows)["content"].tolist()
    assert [content.index(own) for own in content] == [0, 0, 0, 3, 4, 5]
    assert content[0] == hashlib.sha256(b"L (300, 200) " + grey.tobytes()).digest()


def test_the_side_is_the_files_own_although_it_is_decoded_smaller(folder):
    source = open_images(folder)
    assert source.decoder.looks(source.rows)["side"].tolist() == [20, 32, 150, 530, 1100] * 2
