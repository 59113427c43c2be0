import csv
import os

import chex
import numpy as np
import pytest

from vpntk_jax.disk import storage, tables
from vpntk_jax.errors import InputError

ARRAYS = {"part/a": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3, np.int32)}


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "file", "release", {"epsilon": 1.0}, ARRAYS)
    return tmp_path / "file"


def test_round_trip(path):
    stored = storage.load(path, "release")
    chex.assert_trees_all_equal(stored.arrays, ARRAYS)
    assert stored.header["epsilon"] == 1.0
    assert list(stored.section("part")) == ["a"]


def test_any_flipped_bit_or_cut_is_refused(path):
    content = path.read_bytes()
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            path.write_bytes(damaged)
            with pytest.raises(InputError):
                storage.load(path, "release")


def test_another_kind_or_a_newer_version_is_named(path, monkeypatch):
    with pytest.raises(InputError, match="is a release file, not a prompts file"):
        storage.load(path, "prompts")
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade"):
        storage.load(path, "release")


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        storage.write_bytes(path, b"new")
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_text_stays_text_in_a_csv(tmp_path):
    cells = ["=1+1", "@x", " +a", "-1+1", "-1", 'a,"b"\n', "é"]
    tables.write_csv(tmp_path / "t.csv", ["h"], [cells])
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "'@x", "' +a", "'-1+1", *cells[4:]]


def test_a_sensitive_file_is_its_owners_from_the_first_byte(path):
    for target in (path, path.parent / "a/b/file"):
        with storage.replacing(target, sensitive=True) as draft:
            assert draft.stat().st_mode & 0o777 == 0o600
        assert target.stat().st_mode & 0o777 == 0o600
    assert [folder.stat().st_mode & 0o777 for folder in target.parents[:2]] == [0o700] * 2


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_replaced_file_keeps_its_mode(path, mode):
    path.chmod(mode)
    storage.write_bytes(path, b"new")
    assert path.stat().st_mode & 0o777 == mode
