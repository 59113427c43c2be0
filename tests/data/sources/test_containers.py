"""Archives, parquet, Hugging Face image folders and MedMNIST."""

import io
import json
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.data.sources import archives
from vpntk_jax.data.sources.opening import open_images

IMAGES = np.random.default_rng(0).integers(256, size=(8, 6, 6, 3), dtype=np.uint8)
LABELS = ["cat"] * 4 + ["dog"] * 4


def contents(source):
    rows = zip(source.names, source.labels, source.pictures(), strict=True)
    return sorted((name, label, picture.tobytes()) for name, label, picture in rows)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
@pytest.mark.parametrize("top", [".", "pets"])
def test_an_archive_equals_its_folder(write_folder, write_dicom, tmp_path, kind, top):
    root = write_folder(tmp_path / "all" / "pets" / "train", IMAGES, LABELS)
    write_dicom(root / "dog" / "IM1", IMAGES[:2, ..., 0].copy())
    (root / "cat" / "._a.png").write_text("clutter")
    (root.parent / "README.txt").write_text("about")
    archive = shutil.make_archive(tmp_path / "a", kind, root.parents[top != "."], top)
    for split in (None, "train"):
        assert contents(open_images(archive, split=split)) == contents(open_images(root))


def test_a_table_may_lie_in_the_archive(write_folder, tmp_path):
    root = write_folder(tmp_path / "all", IMAGES[:2], ["images"] * 2)
    (root / "t.csv").write_text("file,label\nimages/secret000.png,a\nsecret001,b\n")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "all")
    for table in ("t.csv", root / "t.csv"):
        assert open_images(archive, labels=table).labels == ["a", "b"]


def test_an_archive_past_a_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    member = tarfile.TarInfo("a.png")
    member.size = 2**31
    (tmp_path / "a.tar").write_bytes(member.tobuf())
    with pytest.raises(InputError, match=r"a\.png .* passes the limit"):
        open_images(tmp_path / "a.tar")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.writestr(f"{name}.png", bytes(10**6))
    for limit, value, cause in (
        ("MAX_MEMBER_BYTES", 10**6, "200 times"),
        ("MAX_MEMBERS", 0, "files"),
    ):
        monkeypatch.setattr(archives, limit, value)
        with pytest.raises(InputError, match=cause):
            open_images(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.parquet"])
def test_a_damaged_container_is_named(tmp_path, name):
    (tmp_path / name).write_text("half a download")
    with pytest.raises(InputError, match="is damaged"):
        open_images(tmp_path / name)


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


def test_parquet_gives_its_classes_persons_and_pixels(checked, seen, hub):
    data = checked(hub, person_column="who")
    assert (data.classes.names, data.classes.source) == (("dog", "cat", "fox"), "given")
    assert (data.labels.tolist(), data.persons) == ([0, 1] * 3, list("001122"))
    assert checked(hub, person_pattern=r"p(\d)").persons == list("001122")
    np.testing.assert_array_equal(seen(hub), IMAGES[:6])
    np.testing.assert_array_equal(seen(hub, usual_split="test"), IMAGES[6:])
    np.testing.assert_array_equal(seen(hub / "data" / "test.parquet"), IMAGES[6:])
    np.testing.assert_array_equal(list(data.source.subset([1, 4]).pictures()), IMAGES[[1, 4]])
    several = checked(hub, label_column="tags", multi_label=True)
    assert several.labels[:3].tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 1]]


def test_parquet_slices_are_honoured_and_may_not_overlap(seen, hub):
    for split, rows in {"train[:50%]": [0, 1, 2], "train[2:4]+test[-1:]": [2, 3, 7]}.items():
        np.testing.assert_array_equal(seen(hub, split=split), IMAGES[rows])
    for split, cause in {
        "train+train[:50%]": "overlap",
        "train[:0]": "no images",
        "x": "one of",
    }.items():
        with pytest.raises(InputError, match=cause):
            open_images(hub, split=split)


def test_a_metadata_file_labels_its_folder(write_folder, tmp_path):
    root = write_folder(tmp_path / "train", IMAGES[:2], ["00", "01"])
    rows = [{"file_name": f"0{n}/secret00{n}.png", "label": 7 - n, "who": "é"} for n in range(2)]
    (root / "metadata.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    source = open_images(tmp_path, "who", split="train")
    assert (source.labels, source.persons) == (["7", "6"], ["é", "é"])
    (root / "metadata.jsonl").write_text('{"file_name": "00/secret000.png", "text": "A caption"}')
    assert open_images(root).labels == ["00", "01"]
    (root / "metadata.jsonl").write_text("{}\n[")
    with pytest.raises(InputError, match="line 2"):
        open_images(root)


def test_medmnist_is_read_by_its_splits(seen, tmp_path):
    arrays = {}
    for name, rows in {"train": [0, 1, 2, 3], "val": [4, 5], "test": [6, 7]}.items():
        arrays |= {f"{name}_images": IMAGES[rows], f"{name}_labels": np.uint8(rows)[:, None]}
    np.savez_compressed(path := tmp_path / "pathmnist.npz", **arrays)
    assert open_images(path).labels == list("0123")
    assert open_images(path, usual_split="test").labels == list("67")
    np.testing.assert_array_equal(seen(path, split="validation"), IMAGES[4:6])
