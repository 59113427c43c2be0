import csv

import numpy as np
import pytest
from PIL import Image

from vpntk_jax.errors import InputError
from vpntk_jax.evaluation.synthetic import open_synthetic
from vpntk_jax.files import gallery
from vpntk_jax.files.sample_table import Sample, read_sample_table

PIXELS = np.zeros((8, 8, 1), np.uint8)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("generated", [True, False])
def test_pngs_say_what_they_are_and_no_class_folder_is_empty(tmp_path, generated):
    gallery.write_gallery(tmp_path, ["a", "b"], [Sample(1, PIXELS, np.ones(2) / 2)], generated)
    assert [path.name for path in (tmp_path / "images").iterdir()] == ["b"]  # As torchvision needs.
    for path in (tmp_path / "images/b/synthetic_000000.png", tmp_path / "grid.png"):
        with Image.open(path) as picture:
            assert picture.info["Description"].startswith("Synthetic image") == generated


def test_findings_are_written_as_text_and_read_back(tmp_path):
    classes, findings = ["=x", "a|b", "image"], np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], bool)
    gallery.write_gallery(tmp_path, classes, [Sample(0, PIXELS, row / 2, row) for row in findings])
    assert rows_of(tmp_path / "labels.csv")[1][:2] == [
        "images/all/synthetic_000000.png",
        "'=x|image",
    ]
    assert rows_of(tmp_path / "images/metadata.csv")[:2] == [
        ["file_name", "'=x", "a|b", "image_finding"],
        ["all/synthetic_000000.png", "1", "0", "1"],
    ]
    assert open_synthetic(tmp_path / "images")[0].labels == [("=x", "image"), (), ("a|b",)]
    (tmp_path / "labels.csv").unlink()
    with pytest.raises(InputError, match="keep it beside"):
        open_synthetic(tmp_path / "images")


ROW = "images/a/synthetic_000000.png,a,1.0"


@pytest.mark.parametrize(
    "text",
    [
        "file,label,p_value\nmine.png,value,0.03",
        "file,label,p_value",
        f"file,label,p_a,reviewer\n{ROW},Roe",
        f"file,label,p_a\n{ROW},Roe",
        f"file,label,p_a\n{ROW}\nmine.png,a,1.0",
        "file,label,p_a\nimages/a/synthetic_000000.png,a,unsure",
        "file,label,p_a\nimages/a/synthetic_000000.png,mine,1.0",
    ],
)
def test_a_table_that_only_begins_like_ours_is_not_ours(tmp_path, text):
    (tmp_path / "labels.csv").write_text(f"file,label,p_a\n{ROW}")
    assert read_sample_table(tmp_path).classes == ("a",)
    (tmp_path / "labels.csv").write_text(text)
    assert read_sample_table(tmp_path) is None
