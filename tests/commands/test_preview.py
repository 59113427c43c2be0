import json
import shutil

import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.cli.main import main
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.sources.opening import open_images
from vpntk_jax.privacy.budget import make_budget
from vpntk_jax.privacy.charging import payer_for


@pytest.fixture
def few(write_folder, stripes, tmp_path):
    return write_folder(tmp_path / "data", stripes[0][72:78], stripes[1][72:78])


def warnings(data, tmp_path, **options):
    return "\n".join(vpntk_jax.preview(data, out=tmp_path / "out", **options)["warnings"])


def test_it_shows_what_the_models_get(photos, tmp_path, capsys):
    flags = ["--classes=across,down,<b>", r"--person_pattern=secret(\d\d)", "--size=24"]
    assert main(["preview", f"--data={photos}", f"--out={tmp_path}", *flags]) == 0
    assert "Sensitive" in capsys.readouterr().out
    found = json.loads((tmp_path / "preview.json").read_text())
    assert found["classes"] == {"across": 75, "down": 75, "<b>": 0}
    assert (found["images"], found["persons"], found["stops"]) == (150, 15, [])
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))
    source = open_images(photos)
    pixels = all_pixels(source, np.zeros(150), size=24, channels=3).pixels
    assert len(found["seen"]) == len(list(tmp_path.glob("seen/*/*.png"))) == 12
    for file, name in found["seen"].items():
        assert file.split("/")[1] == name.split("/")[0]
        np.testing.assert_array_equal(Image.open(tmp_path / file), pixels[source.names.index(name)])
    page = (tmp_path / "preview.html").read_text()
    assert "Sensitive" in page and "&lt;b&gt;" in page and page.count("<img") == 14


def test_it_replaces_only_its_own_files(few, tmp_path):
    out = tmp_path / "out"
    vpntk_jax.preview(few, out=out)
    assert vpntk_jax.preview(few, out=out, unlabelled=True)["classes"] == {"unlabelled": 6}
    assert [path.name for path in (out / "seen").iterdir()] == ["unlabelled"]
    for name in ("seen/mine.png", "preview.html", "privacy.json"):
        (out / name).write_text("mine")
        with pytest.raises(InputError, match=r"another --out|outside it"):
            vpntk_jax.preview(few, out=out)
        assert (out / name).read_text() == "mine"
        (out / name).unlink()


@pytest.mark.parametrize("level", [0, 130, 255])
def test_what_stops_a_spend_is_only_listed(tmp_path, level):
    flat = (np.full((4, 8, 16), level, np.uint16) * 257).astype(np.uint8), np.arange(4) % 2
    found = vpntk_jax.preview(flat, out=tmp_path / "out", framing="pad")
    assert "4 of 4 images are black or flat" in found["stops"][0]
    assert found["warnings"][: len(found["stops"])] == found["stops"]
    assert not vpntk_jax.preview(flat, out=tmp_path / "out", classes="0,1", ignore_checks=True)[
        "stops"
    ]


def test_splits_and_unreadable_files_are_listed(few, tmp_path):
    (few / "down").rename(few / "train")
    (few / "across").rename(few / "test")
    (few / "test" / "bad.png").write_text("")
    found = vpntk_jax.preview(few, out=tmp_path / "out")
    assert (found["images"], found["left_out"]) == (6, 1)
    assert "--skip_unreadable" in found["stops"][0] and "--split" in found["stops"][1]


def test_a_copy_is_a_warning_only_under_two_persons(few, tmp_path):
    shutil.copy(few / "across/secret000.png", few / "across/copy000.png")
    assert "copies" not in warnings(few, tmp_path)
    assert "copies" not in warnings(few, tmp_path, person_pattern=r"\d+")
    assert "copies of another person's" in warnings(few, tmp_path, person_pattern=r"\w+")


def test_it_goes_on_without_a_list_of_classes(few, tmp_path):
    found = vpntk_jax.preview(few, out=tmp_path / "out")
    assert found["classes"] == {"across": 3, "down": 3}
    assert found["stops"][0].endswith("--classes=across,down")
    shutil.rmtree(few / "down")
    assert "--unlabelled" in vpntk_jax.preview(few, out=tmp_path / "out")["stops"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": "acros,dwon"}, "did you type"),
        ({"classes": "across,down", "person_pattern": "("}, "no regular expression"),
    ],
)
def test_it_goes_on_after_a_wrong_flag(few, tmp_path, options, cause):
    found = vpntk_jax.preview(few, out=tmp_path / "out", **options)
    assert found["images"] == 6 and cause in found["stops"][0]


def test_it_tells_what_the_ledger_would_refuse(few, tmp_path):
    def stops(**options):
        found = vpntk_jax.preview(few, out=tmp_path / "out", classes="across,down", **options)
        return "".join(found["stops"])

    assert stops() == ""
    budget = make_budget(epsilon=1, rho=None, delta=1e-5)
    payer_for(None, few).charge(budget, sha256="0", job="release", out="run", note=None)
    assert "--raise_total" in stops()
    assert "kept for each image" in stops(person_pattern=r"\d+")


def test_it_names_a_faulty_file_and_the_cause(write_dicom, tmp_path):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    write_dicom(tmp_path / "ct/a/sound.dcm", ramp, WindowCenter=128, WindowWidth=256)
    write_dicom(tmp_path / "ct/b/dark.dcm", ramp, WindowCenter=9000, WindowWidth=100)
    signed = np.where(ramp < 32, -2000, ramp * 4).astype(np.int16).view(np.uint16)
    tags = {"Modality": "CT", "RescaleIntercept": -1024, "RescaleSlope": 1}
    write_dicom(tmp_path / "ct/b/wraps.dcm", signed, **tags)
    found = warnings(tmp_path / "ct", tmp_path)
    assert "In b/dark.dcm, the file's own window leaves it black" in found
    assert "In b/wraps.dcm, negative CT values" in found and "sound" not in found


def test_a_crop_that_loses_much_is_a_warning(stripes, tmp_path):
    wide = stripes[0][73:77, :4], stripes[1][73:77]
    wide = np.repeat(wide[0], 2, axis=1), wide[1]
    assert "loses 50%" in warnings(wide, tmp_path)
    assert "loses" not in warnings(wide, tmp_path, framing="pad")
    assert "loses" not in warnings(wide, tmp_path, framing="crop")


def test_lists_and_a_patients_column_are_named(few, tmp_path):
    rows = [f"secret00{n},{('a', 'b', 'a|b')[n % 3]},{n // 2}" for n in range(6)]
    (table := tmp_path / "t.csv").write_text("\n".join(["file,label,Patient ID", *rows]))
    found = warnings(few, tmp_path, labels=table)
    assert "look like lists" in found and "--person_column='Patient ID'" in found
    options = {"label_separator": "|", "person_column": "Patient ID", "classes": ["a", "b"]}
    assert warnings(few, tmp_path, labels=table, **options) == ""


def test_no_tag_reaches_a_preview(write_dicom, stripes, tmp_path):
    for number in range(4):
        tags = {
            "PatientID": "ID-4711",
            "PatientName": "Zed^Quux",
            "Modality": "CTMR"[number % 2 :][:2],
        }
        write_dicom(tmp_path / "scans" / f"IM{number}", stripes[0][number, ..., 0].copy(), **tags)
    found = vpntk_jax.preview(tmp_path / "scans", out=tmp_path / "out", label_column="Modality")
    assert "--person_column=PatientID" in found["stops"][0]
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))
    assert b"ID-4711" not in written and b"Zed^Quux" not in written
