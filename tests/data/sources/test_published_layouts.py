"""CelebA, TFDS, and folders with splits."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.data.labels.classes import choose_classes, classes_of
from vpntk_jax.data.sources.opening import open_images

HEADER = ["Bald", "Black_Hair", "Blond_Hair", "Brown_Hair", "Male"]
ROWS = {
    "000001": "01001",
    "000002": "00100",
    "000003": "01010",
    "162771": "00011",
    "182638": "00010",
}


@pytest.fixture(params=["txt", "csv"])
def celeba(request, tmp_path):
    (images := tmp_path / "img_align_celeba").mkdir()
    for number in ROWS:
        Image.new("RGB", (9, 11)).save(images / f"{number}.jpg")
    rows = [
        [f"{n}.jpg", *(" 1" if bit == "1" else "-1" for bit in bits)] for n, bits in ROWS.items()
    ]
    text = ["5", " ".join(HEADER) + " ", *map(" ".join, rows)]
    if request.param == "csv":
        text = [",".join(row).replace(" ", "") for row in [["image_id", *HEADER], *rows]]
    (tmp_path / f"list_attr_celeba.{request.param}").write_text("\r\n".join(text))
    (tmp_path / "identity_CelebA.txt").write_text("".join(f"{n}.jpg {n[0]}\n" for n in ROWS))
    return tmp_path


def test_celeba_gives_its_tasks_splits_and_persons(celeba):
    gender = open_images(celeba, "identity", task="gender")
    assert (gender.labels, gender.persons) == (["male", "female", "female"], ["0"] * 3)
    hair = open_images(celeba, task="Hair", group_column="Male")
    assert (hair.labels, hair.groups) == (["black", "blond", None], ["1", "0", "0"])
    assert hair.classes_typed
    assert (hair.persons, hair.person_candidates) == (None, {"identity": ["0"] * 3})
    assert open_images(celeba, usual_split="test", task="hair").names == ["182638.jpg"]
    assert open_images(celeba, task="gender", split="validation").labels == ["male"]
    with pytest.raises(InputError, match="--task"):
        open_images(celeba)


def test_celebas_attributes_are_labels(celeba):
    source = open_images(celeba, multi_label=True)
    classes = classes_of(source)
    assert (list(classes.names), classes.source) == (HEADER, "data")
    assert ["".join(map(str, row)) for row in classes.indices(source.labels)] == [*ROWS.values()][
        :3
    ]
    two = open_images(celeba, multi_label=True, label_columns=["male", "Blond_Hair"])
    assert two.labels == [("male",), ("Blond_Hair",), ()]


@pytest.mark.parametrize("zipped", [False, True])
def test_celebas_own_anno_beside_img(celeba, zipped):
    for path in list(celeba.iterdir()):
        (folder := celeba / ("Img" if path.is_dir() else "Anno")).mkdir(exist_ok=True)
        path.rename(folder / path.name)
    if zipped:
        images = celeba / "Img" / "img_align_celeba"
        shutil.make_archive(images, "zip", images.parent, images.name)
        shutil.rmtree(images)
    source = open_images(celeba, "identity", task="gender")
    assert (source.labels, source.persons) == (["male", "female", "female"], ["0"] * 3)
    assert [picture.size for picture in source.pictures()] == [(9, 11)] * 3


def test_celebas_zip_may_lie_beside_its_whole_folder_only(celeba):
    images = celeba / "img_align_celeba"
    shutil.make_archive(images, "zip", celeba, images.name)
    assert len(open_images(celeba, task="gender").names) == 3
    (images / "000002.jpg").unlink()
    with pytest.raises(InputError, match=r"lacks .*000002\.jpg"):
        open_images(celeba, task="gender")


def test_a_second_row_cannot_take_a_celeba_image(celeba):
    with (celeba / "identity_CelebA.txt").open("a") as file:
        file.write("new_1.jpg 5\n")
    with pytest.raises(InputError, match="disagree about new_1"):
        open_images(celeba, "identity", task="gender")


@pytest.mark.parametrize(
    "folders",
    [
        ("train", "val", "test", "chest_xray/train"),
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred"),
        ("Training Set", "Test Set"),
    ],
)
def test_splits_are_never_taken_for_classes(checked, write_folder, stripes, tmp_path, folders):
    for folder in folders:
        write_folder(tmp_path / folder, stripes[0][74:76], stripes[1][74:76])
    with pytest.raises(InputError, match="--split"):
        checked(tmp_path)
    assert checked(tmp_path, split="train").classes.names == ("across", "down")
    assert len(checked(tmp_path, ignore_checks=True).classes.names) == len(folders)


def test_a_class_may_be_named_like_a_split():
    for names in (["bus", "car", "train"], ["test negative", "test positive"]):
        assert choose_classes(names).names == tuple(names)


def test_a_split_above_the_classes_is_named_or_refused(write_folder, stripes, tmp_path):
    for split, rows in (("Train", slice(70, 80)), ("test", slice(73, 77))):
        write_folder(tmp_path / split, stripes[0][rows], stripes[1][rows])
    assert open_images(tmp_path, split="train").labels == ["across"] * 5 + ["down"] * 5
    for classes in (None, ["across", "down"]):
        with pytest.raises(InputError, match="--split"):
            choose_classes(open_images(tmp_path).labels, classes)


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_tfds_is_read_with_true_colours_and_slices(prepare_tfds, tmp_path, file_format):
    import tensorflow_datasets as tfds

    features = {
        "image": tfds.features.Image(),
        "label": tfds.features.ClassLabel(names=["red", "blue"]),
        "about": {"odd": np.bool_, "subject": np.int64},
        "attributes": {"A": np.bool_, "B": np.bool_},
        "number": np.int64,
    }

    def record(i):
        picture = Image.new("RGB", (4, 4), ("red", "blue")[i % 2]).quantize()
        picture.save(file := io.BytesIO(), "png")
        about = {"odd": i % 2 == 1, "subject": i // 2}
        more = {"about": about, "attributes": {"A": i < 1, "B": i < 2}, "number": i}
        return {"image": io.BytesIO(file.getvalue()), "label": i % 2} | more

    splits = {name: {i: record(i) for i in range(n)} for name, n in (("train", 6), ("test", 4))}
    prepare_tfds(tmp_path, features, splits, file_format)
    source = open_images("tfds:shades", "about/subject", tfds_dir=tmp_path)
    colours = {
        (label, p.getpixel((0, 0)))
        for label, p in zip(source.labels, source.pictures(), strict=True)
    }
    assert colours == {("red", (255, 0, 0)), ("blue", (0, 0, 255))}
    assert sorted(source.persons) == list("001122")
    assert source.person_candidates == {"about/subject": source.persons}
    test = open_images("tfds:shades", tfds_dir=tmp_path, split="test", label_key="about/odd")
    assert sorted(test.labels) == ["False", "False", "True", "True"]
    assert (classes_of(source).names, classes_of(source).source) == (("red", "blue"), "data")
    several = open_images(
        "tfds:shades", tfds_dir=tmp_path, split="test", label_key="attributes", multi_label=True
    )
    assert sorted(several.labels) == [(), (), ("A", "B"), ("B",)]

    def numbers(split):
        return open_images("tfds:shades", tfds_dir=tmp_path, split=split, label_key="number").labels

    whole = numbers("train")
    halves = [{int(n) // 2 for n in numbers(split)} for split in ("train[:45%]", "train[45%:]")]
    assert sorted([*halves[0], *halves[1]]) == [0, 1, 2]  # No subject is in both.
    assert numbers("all") == whole + numbers("test")
    assert numbers("train[1:2]+train[4:]+test") == [whole[1], *whole[4:], *numbers("test")]
    for name, options, cause in [
        ("mnist", {}, "not prepared"),
        ("celeb_a", {}, "need TensorFlow.*often fails.*img_align_celeba"),
        ("shades", {"split": "train+train[:50%]"}, "overlap"),
        ("shades", {"split": "dev"}, "one of those in"),
        ("shades", {"label_key": "x"}, "one of .*about/odd"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_images(f"tfds:{name}", tfds_dir=tmp_path, **options)
    next(tmp_path.rglob("*train*00001-of-00002")).unlink()
    with pytest.raises(InputError, match="lacks the shards"):
        numbers("train")
