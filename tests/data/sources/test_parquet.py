import gzip
import io
import json

import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.opening import open_images

IMAGES = np.random.default_rng(0).integers(256, size=(8, 6, 6, 3), dtype=np.uint8)


@pytest.fixture
def hub(tmp_path):
    def encoded(row):
        Image.fromarray(IMAGES[row]).save(file := io.BytesIO(), "png")
        return {"bytes": file.getvalue(), "path": f"p{row // 2}_{row}.png"}

    names = {"names": ["dog", "cat", "fox"], "_type": "ClassLabel"}
    about = {"info": {"features": {"label": names, "tags": {"feature": names}}}}
    (tmp_path / "data").mkdir()
    shards = {"train-00000-of-00002": (0, 1, 2), "train-00001-of-00002": (3, 4, 5), "test": (6, 7)}
    for name, rows in shards.items():
        table = pa.Table.from_pylist(
            [
                {"img": encoded(r), "label": r % 2, "who": r // 2, "tags": [0, 2][: r % 3]}
                for r in rows
            ],
            metadata={"huggingface": json.dumps(about)},
        )
        pq.write_table(table, tmp_path / "data" / f"{name}.parquet", row_group_size=2)
    return tmp_path


def write_shard(path, rows, **columns):
    path.parent.mkdir(exist_ok=True)
    images = [f"image {row}".encode() for row in rows]
    pq.write_table(pa.table({"image": images, "label": list(rows)} | columns), path)


def rows_of(folder, split=None, **options):
    return list(map(int, open_images(folder, split=split, **options).labels))


def test_parquet_gives_its_classes_persons_and_pixels(seen, hub):
    source = open_images(hub, "who", group_column="label")
    assert (source.classes, source.classes_typed) == (["dog", "cat", "fox"], False)
    assert source.labels == source.groups == ["dog", "cat"] * 3
    assert (source.persons, source.files[1]) == (list("001122"), "p0_1.png")
    np.testing.assert_array_equal(seen(hub), IMAGES[:6])
    np.testing.assert_array_equal(seen(hub, usual_split="test"), IMAGES[6:])
    np.testing.assert_array_equal(seen(hub / "data" / "test.parquet"), IMAGES[6:])
    np.testing.assert_array_equal(list(source.subset([1, 4]).pictures()), IMAGES[[1, 4]])
    several = open_images(hub, label_column="tags", multi_label=True)
    hot = classes_of(several).indices(several.labels)
    assert hot[:3].tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 1]]


def test_percentages_part_the_rows_whatever_their_order_and_number(tmp_path):
    write_shard(tmp_path / "train.parquet", range(400))
    first, rest = rows_of(tmp_path, "train[:30%]"), rows_of(tmp_path, "train[-70%:]")
    assert sorted(first + rest) == list(range(400))
    assert 90 < len(first) < 150
    assert [open_images(tmp_path, split=s).sifted for s in ("train", "train[:30%]")] == [
        False,
        True,
    ]
    write_shard(tmp_path / "train.parquet", range(419, -1, -1))
    assert sorted(row for row in rows_of(tmp_path, "train[0%:30%]") if row < 400) == first


@pytest.mark.parametrize(("heading", "named"), [("who", "who"), ("patient_id", None)])
def test_percentages_keep_a_person_whole(tmp_path, heading, named):
    write_shard(tmp_path / "train.parquet", range(100), **{heading: np.arange(100) % 20})
    first, rest = (
        rows_of(tmp_path, s, person_column=named) for s in ("train[:50%]", "train[50%:]")
    )
    assert sorted(first + rest) == list(range(100))
    assert {row % 20 for row in first}.isdisjoint(row % 20 for row in rest)


def test_percentages_keep_a_patterns_person_whole(tmp_path):
    cells = [{"bytes": bytes([row]), "path": f"a{row % 20}_{row}.png"} for row in range(100)]
    write_shard(tmp_path / "train.parquet", range(100), image=cells)
    first, rest = (
        rows_of(tmp_path, s, person_pattern=r"^(a\d+)_") for s in ("train[:50%]", "train[50%:]")
    )
    assert sorted(first + rest) == list(range(100))
    assert {row % 20 for row in first}.isdisjoint(row % 20 for row in rest)


@pytest.mark.parametrize("cells", [["melanoma", "nevus"], [0, 1], ["ANON", "ANON"]])
def test_percentages_go_by_no_diagnosis_or_placeholder(tmp_path, cells):
    write_shard(tmp_path / "train.parquet", range(100))
    by_content = rows_of(tmp_path, "train[:50%]")
    write_shard(tmp_path / "train.parquet", range(100), case=cells * 50)
    assert rows_of(tmp_path, "train[:50%]") == by_content


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_scans_in_parquet_get_advice(tmp_path, pack):
    volume = nibabel.Nifti1Image(IMAGES, np.eye(4)).to_bytes()
    write_shard(tmp_path / "train.parquet", [0], image=[pack(volume)])
    with pytest.raises(InputError, match="scans in parquet are not read"):
        open_images(tmp_path).check()


def test_counts_go_by_position_and_so_stop_a_spend(seen, hub, tmp_path_factory):
    np.testing.assert_array_equal(seen(hub, split="train[2:4]+test[-1:]"), IMAGES[[2, 3, 7]])
    out = tmp_path_factory.mktemp("preview")
    stops = vpntk_jax.preview(hub, split="train[:4]", out=out)["stops"]
    assert any("percentages" in stop for stop in stops)


@pytest.mark.parametrize(
    ("split", "cause"),
    [("train+train[:99%]", "overlap"), ("train[:0]", "no images"), ("x", "one of")],
)
def test_a_bad_split_is_refused(hub, split, cause):
    with pytest.raises(InputError, match=cause):
        open_images(hub, split=split)


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("eval", "test"),
        ("Evaluation", "test"),
        ("pets_dev", "validation"),
        ("dev/0000", "dev"),
        ("dev/data-00000-of-00001", "val"),
        ("held-out", "test"),
        ("unlabeled", "unlabeled"),
        ("train_val", "train_val"),
    ],
)
def test_other_splits_do_not_join_train(tmp_path, name, split):
    write_shard(tmp_path / "train.parquet", [0, 1])
    write_shard(tmp_path / f"{name}.parquet", [2, 3])
    assert (rows_of(tmp_path), rows_of(tmp_path, split)) == ([0, 1], [2, 3])


def test_files_that_may_be_of_the_split_ask_for_its_very_name(tmp_path):
    for row, name in enumerate(("train", "more", "test", "eval")):
        write_shard(tmp_path / f"{name}.parquet", [row])
    for split in ("train", "test"):
        with pytest.raises(InputError, match=f"--split={split}/"):
            rows_of(tmp_path, split)
    assert [rows_of(tmp_path, s) for s in ("train/", "train/+more", "test/")] == [[0], [0, 1], [2]]


def test_a_missing_shard_or_an_unlike_one_is_refused(hub):
    (path := hub / "data" / "train-00001-of-00002.parquet").unlink()
    with pytest.raises(InputError, match="only 1 of the 2 shards"):
        open_images(hub)
    assert len(open_images(hub, skip_unreadable=True).names) == 3
    pq.write_table(pq.read_table(hub / "data" / "test.parquet").replace_schema_metadata(), path)
    with pytest.raises(InputError, match="classes' names"):
        open_images(hub)


def test_pictures_beside_parquet_ask_for_a_format_unless_the_card_shows_them(hub):
    Image.fromarray(IMAGES[0]).save(hub / "banner.png")
    with pytest.raises(InputError, match="--format=parquet"):
        open_images(hub)
    assert [len(open_images(hub, format=own).names) for own in ("parquet", "pictures")] == [6, 1]
    (hub / "README.md").write_text("![Pets](./banner.png)")
    assert len(open_images(hub).names) == 6


def test_a_parquet_table_is_mere_company_to_pictures(write_folder, tmp_path):
    write_folder(tmp_path, IMAGES[:2], ["cat", "dog"])
    pq.write_table(pa.table({"url": ["a", "b"]}), tmp_path / "00000.parquet")
    assert open_images(tmp_path).labels == ["cat", "dog"]
