import tracemalloc
import zipfile

import chex
import numpy as np
import pytest
from PIL import Image

from vpntk_jax.data.batches import batches
from vpntk_jax.data.formats import faults, pictures
from vpntk_jax.data.labels.classes import choose_classes
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.errors import InputError


def read(data, **options):
    source = open_images(data, **options)
    labels = choose_classes(source.labels).indices(source.labels)
    source.check()
    return list(batches(source, labels, size=32, channels=3, batch_size=64, title=""))


def test_the_last_batch_is_padded_with_rows_that_add_nothing(stripes):
    last = read(stripes)[-1]
    chex.assert_shape(last.pixels, (64, 32, 32, 3))
    assert last.labels.tolist() == [1] * 22 + [-1] * 42


@pytest.mark.parametrize(
    ("change", "value_range"),
    [
        (lambda x: x.astype(np.int64), None),
        (lambda x: x.astype(np.uint16) * 257, None),
        (lambda x: x / np.float32(255), None),
        (lambda x: x / 127.5 - 1, (-1, 1)),
        (lambda x: x.transpose(0, 3, 1, 2), None),
        (lambda x: np.pad(x, [(0, 0)] * 3 + [(0, 1)], constant_values=255), None),
    ],
)
def test_arrays_and_npz_files_equal_the_folder(photos, stripes, tmp_path, change, value_range):
    images, labels = change(stripes[0]), stripes[1]
    np.savez_compressed(tmp_path / "data.npz", Images=images, labels=labels.astype("S")[:, None])
    for data in (tmp_path / "data.npz", (images, labels)):
        chex.assert_trees_all_equal(read(data, value_range=value_range), read(photos))


def test_an_npz_is_never_held_whole(tmp_path):
    np.savez(
        tmp_path / "big.npz",
        images=np.ones((300, 200, 200), np.uint8) * 9,
        labels=np.arange(300) % 2,
    )
    tracemalloc.start()
    read(tmp_path / "big.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 200 * 200 / 3


def test_clutter_nesting_and_letter_case_change_nothing(photos, stripes, write_folder, tmp_path):
    root = write_folder(tmp_path, *stripes)
    (root / "across" / "a").mkdir()
    (root / "across" / "secret000.png").rename(root / "across" / "a" / "first.PNG")
    (root / "__MACOSX").mkdir()
    for name in (".DS_Store", "down/._secret.png", "down/Thumbs.db", "__MACOSX/x.png", "notes.txt"):
        (root / name).write_text("not an image")
    chex.assert_trees_all_equal(read(root), read(photos))


GREY = np.random.default_rng(0).integers(256, size=(12, 20), dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        *[(f"{mode}.png", Image.fromarray(GREY).convert(mode)) for mode in ("P", "LA", "RGBA")],
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.tiff", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("cmyk.tiff", Image.fromarray(GREY).convert("CMYK")),
        ("grey.bmp", Image.fromarray(GREY)),
        ("grey.webp", Image.fromarray(GREY)),
        ("turned.png", Image.fromarray(np.rot90(GREY))),
    ],
)
def test_an_image_equals_its_clean_twin(tmp_path, name, picture):
    exif = Image.Exif()
    exif[0x0112] = 6 if name == "turned.png" else 1
    picture.save(tmp_path / name, lossless=True, exif=exif)
    expected = pictures.square_pixels(Image.fromarray(GREY), 8, 3)
    found = pictures.square_pixels(pictures.open_picture(tmp_path / name), 8, 3)
    chex.assert_trees_all_equal(found, expected)


def test_unreadable_files_are_listed_or_skipped(stripes, write_folder, tmp_path):
    root = write_folder(tmp_path, *stripes)
    (root / "across/secret000.png").write_bytes((root / "across/secret001.png").read_bytes()[:99])
    (root / "down/secret100.png").write_text("")
    with pytest.raises(InputError, match=r"secret000.png.*secret100.png.*--skip_unreadable"):
        read(root)
    assert sum((batch.labels >= 0).sum() for batch in read(root, skip_unreadable=True)) == 148


def test_too_many_pixels_are_refused(photos, monkeypatch):
    monkeypatch.setattr(faults, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="limit of 100 pixels"):
        read(photos)


def test_a_link_that_would_repeat_images_is_refused(stripes, write_folder, tmp_path):
    root = write_folder(tmp_path, *stripes)
    (root / "down" / "again").symlink_to(root)
    with pytest.raises(InputError, match="second time"):
        read(root)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.zeros(3)}, "no 'images' array, only: x"),
        ({"images": np.eye(4)}, "count × height × width"),
        ({"images": np.zeros((0, 8, 8))}, "no images"),
        ({"images": np.ones((2, 8, 8))}, "no labels"),
        ({"images": np.ones((2, 8, 8, 7)), "labels": [0, 1]}, "channels"),
        ({"images": np.ones((2, 8, 8)), "labels": [0, 1, 2]}, "one for each of 2"),
        ({"images": np.ones((2, 8, 8)), "labels": np.array([0, 1], object)}, "pickled"),
        ({"images": np.ones((2, 8, 8)) * 200, "labels": [0, 1]}, "--value_range"),
        ({"images": np.ones((2, 8, 8), np.uint8), "labels": [0, 1]}, "--value_range"),
        ({"images": np.ones((2, 8, 8), order="F"), "labels": [0, 1]}, "Fortran"),
    ],
)
def test_a_bad_npz_names_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "bad.npz")


def test_the_digits_are_split():
    assert [len(open_images(name).labels) for name in ("digits", "digits:test")] == [1437, 360]


def test_medmnist_is_read_by_its_splits(seen, stripes, tmp_path):
    images, arrays = stripes[0], {}
    for name, rows in {"train": [0, 1, 2, 3], "val": [4, 5], "test": [6, 7]}.items():
        arrays |= {f"{name}_images": images[rows], f"{name}_labels": np.uint8(rows)[:, None]}
    np.savez_compressed(path := tmp_path / "pathmnist.npz", **arrays)
    assert open_images(path).labels == list("0123")
    assert open_images(path, usual_split="test").labels == list("67")
    np.testing.assert_array_equal(seen(path, split="validation"), images[4:6])


@pytest.mark.parametrize(("key", "shape"), [("images", (3, 8, 8)), ("features", (3, 8))])
def test_an_npz_gives_groups_and_columns_that_may_be_persons(tmp_path, key, shape):
    arrays = {key: np.ones(shape), "Patient_ID": [4, 4, 5], "patients": [4], "sex": list("FFM")}
    np.savez(tmp_path / "a.npz", **arrays)
    source = open_source(tmp_path / "a.npz", group_column="sex").subset(np.array([0, 2]))
    assert (source.groups, source.person_candidates) == (["F", "M"], {"patient_id": ["4", "5"]})


def test_one_item_of_a_list_sets_no_type_for_the_others(stripes):
    images = list(stripes[0][:3])
    assert open_images((images, [True, False, 2.0])).labels == ["True", "False", "2"]
    with pytest.raises(InputError, match="one type"):
        open_images(([*images, images[0] / 255], None))


def test_an_npz_that_promises_terabytes_gives_the_real_cause(tmp_path):
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**7, 640, 640)}
    with (
        zipfile.ZipFile(tmp_path / "a.npz", "w") as archive,
        archive.open("images.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="cut short"):
        open_images(tmp_path / "a.npz")
