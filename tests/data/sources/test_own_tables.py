import json
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.data.sources.opening import open_images

IMAGES = np.random.default_rng(0).integers(256, size=(8, 6, 6, 3), dtype=np.uint8)
LABELS = ["cat"] * 4 + ["dog"] * 4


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


def test_a_table_and_class_folders_that_disagree_ask_for_a_flag(write_folder, tmp_path):
    root = write_folder(tmp_path, IMAGES[:2], ["cat", "dog"])
    text = "file,label,patient\nsecret000.png,Cat,7\nsecret001.png,{},7\n"
    (table := root / "metadata.csv").write_text(text.format("dog"))
    source = open_images(root)
    assert (source.labels, source.person_candidates) == (["cat", "dog"], {"patient": ["7", "7"]})
    table.write_text(text.format("fox"))
    with pytest.raises(InputError, match=r"secret001.*--labels.*--label_pattern"):
        open_images(root)
    source = open_images(root, labels=table)
    assert (source.labels, source.person_candidates) == (["Cat", "fox"], {"patient": ["7", "7"]})
    assert open_images(root, label_pattern="^([^/]+)/").labels == ["cat", "dog"]


@pytest.mark.parametrize("shards", [["00000", "00000"], ["00000", "00001"]])
@pytest.mark.parametrize("zipped", [False, True])
def test_stylegans_shards_are_never_classes(write_folder, tmp_path, shards, zipped):
    root = write_folder(tmp_path / "all", IMAGES[:2], shards)

    def labels(pairs):
        (root / "dataset.json").write_text(json.dumps({"labels": pairs}))
        return open_images(shutil.make_archive(root, "zip", root) if zipped else root).labels

    names = [f"{shard}/secret00{row}.png" for row, shard in enumerate(shards)]
    assert labels([[names[0], 5], [names[1], 3]]) == ["5", "3"]
    assert labels(None) == [None, None]
    with pytest.raises(InputError, match="entry 2"):
        labels([[names[0], 5], [names[1], [0.5, 1]]])


def test_another_tools_dataset_json_leaves_the_folders_their_labels(write_folder, tmp_path):
    root = write_folder(tmp_path, IMAGES, LABELS)
    for labels in ({"background": 0}, ["cat", "dog"]):
        (root / "dataset.json").write_text(json.dumps({"labels": labels}))
        assert open_images(root).labels == LABELS


@pytest.mark.parametrize("name", ["metadata.csv", "dataset.json", "t.csv"])
def test_a_huge_table_is_refused_before_it_is_read(tmp_path, name):
    Image.new("L", (8, 8)).save(tmp_path / "1.png")
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**28 + 1)
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{name}.*256 MiB"):
        open_images(tmp_path, labels=tmp_path / name if name == "t.csv" else None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26
