import gzip
import io
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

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
def test_an_archive_equals_its_folder(write_folder, tmp_path, kind, top):
    root = write_folder(tmp_path / "all" / "pets" / "train", IMAGES, LABELS)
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
def pets(write_folder, tmp_path):
    return write_folder(tmp_path / "all" / "pets", IMAGES, LABELS)


def packed(folder, kind="zip"):
    return shutil.make_archive(folder.with_name("a"), kind, folder)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("b.tar", lambda whole, at: whole[:at]),
        ("b.tar", lambda whole, at: whole[: at + 100]),
        ("b.tar", lambda whole, at: whole[:at] + b"?" * 512 + whole[at + 512 :]),
        ("b.tar", lambda whole, at: whole[:at] + bytes(2**23)),
        ("b.tar", lambda whole, at: whole + whole),
        ("b.tar.gz", lambda whole, at: gzip.compress(whole[:at])),
        ("b.tar.gz", lambda whole, at: gzip.compress(whole)[:-4]),
    ],
)
def test_a_tar_that_is_not_whole_is_refused(pets, tmp_path, name, damage):
    with tarfile.open(path := packed(pets, "tar")) as archive:
        last_header = archive.getmembers()[-1].offset
    with open(path, "rb") as file:
        (tmp_path / name).write_bytes(damage(file.read(), last_header))
    with pytest.raises(InputError, match="is damaged"):
        open_images(tmp_path / name)


def test_joined_zips_are_refused(pets, tmp_path):
    with open(packed(pets), "rb") as file:
        (tmp_path / "b.zip").write_bytes(file.read() * 2)
    with pytest.raises(InputError, match="joined"):
        open_images(tmp_path / "b.zip")


def test_a_later_member_cannot_replace_an_earlier(pets):
    with tarfile.open(path := packed(pets, "tar"), "a") as archive:
        archive.addfile(tarfile.TarInfo("cat\\secret000.png"), io.BytesIO())
    with pytest.raises(InputError, match="twice"):
        open_images(path)


@pytest.mark.parametrize("stray", ["new.png", "cat/new.png", "other/new.png"])
def test_an_image_beside_the_wrapping_folder_asks_which_is_meant(pets, stray):
    (path := pets.parent / stray).parent.mkdir(exist_ok=True)
    shutil.copy(pets / "cat" / "secret000.png", path)
    with pytest.raises(InputError, match="--split=pets/"):
        open_images(packed(pets.parent))
    assert open_images(packed(pets.parent), split="pets/").labels == LABELS


def test_documents_beside_the_wrapping_folder_change_nothing(pets):
    (pets.parent / "docs").mkdir()
    (pets.parent / "docs" / "about.txt").write_text("about")
    np.save(pets.parent / "folds.npy", [0, 1])
    assert open_images(packed(pets.parent)).labels == LABELS


def test_scans_without_a_suffix_are_not_lost_beside_one_folder(write_dicom, tmp_path):
    for row, name in enumerate(("IM1", "IM2", "more/IM3")):
        write_dicom(tmp_path / "all" / name, IMAGES[row, ..., 0].copy())
    assert open_images(packed(tmp_path / "all")).names == ["IM1", "IM2", "more/IM3"]
