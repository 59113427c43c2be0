import pathlib
import shutil
import sys

import numpy as np
import pydicom
import pytest
from pydicom import pixels

from vpntk_jax import InputError
from vpntk_jax.boundary.examples import private_data
from vpntk_jax.data.formats import faults
from vpntk_jax.data.sources.opening import open_images

SAMPLES = pathlib.Path(pydicom.__file__).parent / "data" / "test_files"
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
WIDE = RAMP.astype(np.int16)
SKIPPING = {"skip_unreadable": True, "ignore_checks": True}


def levels(values, low, high):
    return np.rint((np.clip(values, low, high) - low) * 255.0 / (high - low))


def item(**tags):
    data = pydicom.Dataset()
    data.update(tags)
    return [data]


@pytest.mark.parametrize(
    "name",
    ["", "_RLE", "_bigendian", "_implicit", "_jp2klossless", "_jpeg_ls_lossless", "_padded"],
)
@pytest.mark.filterwarnings("ignore:The pixel data is")
def test_every_syntax_gives_the_files_own_window(seen, name):
    data = pydicom.dcmread(SAMPLES / "MR_small.dcm")
    shown = pixels.apply_windowing(data.pixel_array, data)
    (found,) = seen(SAMPLES / f"MR_small{name}.dcm")
    np.testing.assert_allclose(found, levels(shown, -32768, 32767), atol=1)


def test_a_ct_is_rescaled_and_then_windowed(seen):
    units = pydicom.dcmread(path := SAMPLES / "CT_small.dcm").pixel_array - 1024.0
    np.testing.assert_allclose(seen(path)[0], levels(units, units.min(), units.max()), atol=1)
    for window in ("Lung", "-600,1500", (-600, 1500)):
        np.testing.assert_allclose(seen(path, window=window)[0], levels(units, -1350, 149), atol=1)


@pytest.mark.parametrize(
    "name",
    ["rle", "rle_16bit", "rle_32bit", "jpeg_gdcm", "jpeg_dcmtk", "dcmtk_+eb+cy+np", "gdcm_KY"],
)
def test_colour_comes_as_rgb(seen, name):
    (found,) = seen(SAMPLES / f"SC_rgb_{name}.dcm")
    bands = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]]
    np.testing.assert_allclose(found[[5, 25, 45, 95], 50], bands, atol=8)


def test_a_palette_gives_its_colours(seen):
    data = pydicom.dcmread(path := SAMPLES / "examples_palette.dcm")
    expected = pixels.apply_color_lut(data.pixel_array, data) / 257
    np.testing.assert_allclose(seen(path)[0], expected, atol=1)


def test_frames_are_slices_of_one_person(checked, seen):
    data = checked(SAMPLES / "SC_rgb_rle_2frame.dcm", ["OT", "CT"], label_column="Modality")
    assert data.source.names == ["SC_rgb_rle_2frame.dcm#0", "SC_rgb_rle_2frame.dcm#1"]
    assert (data.unit, data.size) == ("person", 1)
    first, second = seen(SAMPLES / "SC_rgb_rle_2frame.dcm")
    np.testing.assert_array_equal(first, 255 - second)


WINDOW = {"WindowCenter": 128, "WindowWidth": 256}
LINE = {"RescaleSlope": 0.5, "RescaleIntercept": -100}
TABLE = item(LUTDescriptor=[256, 0, 8], LUTData=bytes(np.arange(256, dtype="<u2")[::-1].copy()))
TABLE[0]["LUTData"].VR, TABLE[0]["LUTDescriptor"].VR = "OW", "US"


@pytest.mark.parametrize(
    ("values", "tags"),
    [
        (RAMP, {}),
        (255 - RAMP, {"photometric": "MONOCHROME1"}),
        (255 - WIDE, {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"} | WINDOW),
        (WIDE - 1000, {"WindowCenter": [-872, 0], "WindowWidth": [256, 9]}),
        (2 * WIDE + 200, LINE | WINDOW),
        (RAMP.astype(np.uint16) | 0xF000, {"bits": 12} | WINDOW),
        ((WIDE - 128) & 0xFFF, {"bits": 12, "WindowCenter": 0, "WindowWidth": 256}),
        (7 * WIDE, {"WindowCenter": "", "WindowWidth": ""}),
        (255 - RAMP, {"VOILUTSequence": TABLE}),
        (RAMP[::-1, ::-1].copy(), {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]}),
        (RAMP.T.copy(), {"ImageOrientationPatient": [0, 0, -1, 1, 0, 0]}),
        (
            np.stack([2 * WIDE + 200, WIDE]),
            {
                "SharedFunctionalGroupsSequence": item(FrameVOILUTSequence=item(**WINDOW)),
                "PerFrameFunctionalGroupsSequence": [
                    *item(PixelValueTransformationSequence=item(**LINE)),
                    *item(),
                ],
            },
        ),
    ],
)
def test_a_scan_equals_its_eight_bit_twin(seen, write_dicom, tmp_path, values, tags):
    found = seen(write_dicom(tmp_path / "IM0001", values, **tags))
    np.testing.assert_array_equal(found, [RAMP] * (values.size // RAMP.size))


def test_padding_does_not_widen_the_range(seen, write_dicom, tmp_path):
    values = np.vstack([WIDE, np.full((1, 16), -2000, np.int16)])
    (found,) = seen(write_dicom(tmp_path / "a.dcm", values, PixelPaddingValue=-2000))
    np.testing.assert_array_equal(found[:16], RAMP)


@pytest.fixture
def study(write_dicom, tmp_path):
    for number, name in enumerate(["a/IM1", "a/1.2.840.5", "b/x.DCM", "b/y.ima"]):
        tags = {"PatientID": f"P-{name[0]}", "Modality": ("CT", "MR")[number % 2]}
        write_dicom(tmp_path / "scans" / name, np.roll(RAMP, number), **tags)
    for other in ("rtplan.dcm", "dicomdirtests/DICOMDIR", "README.txt"):
        shutil.copy(SAMPLES / other, tmp_path / "scans")
    return tmp_path / "scans"


def test_tags_serve_as_columns(checked, study):
    data = checked(study, None, "patient_id", label_column="Modality")
    assert data.source.names == ["a/1.2.840.5", "a/IM1", "b/x.DCM", "b/y.ima"]
    assert data.source.labels == ["MR", "CT", "CT", "MR"]
    assert data.persons == ["P-a", "P-a", "P-b", "P-b"]


def test_a_table_labels_and_a_tag_names_the_person(checked, study, tmp_path):
    (tmp_path / "t.csv").write_text("file,label\nIM1,ill\n1.2.840.5,well\nx,ill\ngone,ill\n")
    data = checked(study, None, "PatientID", labels=tmp_path / "t.csv", **SKIPPING)
    assert data.source.labels[:3] == ["well", "ill", "ill"]
    assert data.persons[:3] == ["P-a", "P-a", "P-b"]


def test_a_table_of_patients_labels_all_their_files(checked, write_dicom, study, tmp_path, caplog):
    write_dicom(study / "c/IM1", RAMP.T.copy(), PatientID="0042")
    write_dicom(study / "d/IM1", 255 - RAMP, PatientID="P-d")
    options = {"labels": tmp_path / "t.csv", "file_column": "patient id"}
    options["labels"].write_text(table := "Patient ID,label\nP-b,well\n42,ill\np-a,ill\n")
    with pytest.raises(InputError, match=r"no row .*d/IM1.*--skip_unlisted"):
        checked(study, None, "PatientID", **options)
    options["skip_unlisted"] = True
    data = checked(study, None, "PatientID", **options)
    assert [name[0] for name in data.source.names] == list("aabbc")
    assert (data.source.labels, len(set(data.persons))) == (
        ["ill", "ill", "well", "well", "ill"],
        3,
    )
    assert "d/IM1" in caplog.text
    options["labels"].write_text(table + "P-b,cold\n")
    findings = open_images(study, multi_label=True, **options).labels
    assert set(findings[2]) == {"well", "cold"}
    (study / "empty.dcm").write_bytes(b"")
    for text, cause in (
        (table, "empty.dcm.*--skip_unreadable"),
        (table + "P-b,ill\n", "lines 2 and 5 .* disagree"),
        (table + ",ill\n", "line 5 .* no PatientID"),
        ("PatientID,label\n7,ill\n", "no PatientID in .* is that of a file"),
    ):
        options["labels"].write_text(text)
        with pytest.raises(InputError, match=cause):
            checked(study, None, "PatientID", **options)


def test_one_identifier_for_all_and_a_ct_window_on_x_rays(checked, write_dicom, tmp_path):
    for number in range(20):
        write_dicom(
            tmp_path / f"{number % 2}/{number}", np.roll(16 * WIDE, number), PatientID="A17"
        )
    with pytest.raises(InputError, match="all 20 files name the same person"):
        checked(tmp_path, None, "PatientID")
    checked(tmp_path, unit="image", window="2048,4096")
    with pytest.raises(InputError, match="pure white"):
        checked(tmp_path, unit="image", window="lung")


def test_a_repeated_patient_stops_until_the_unit_is_named(checked, study):
    with pytest.raises(InputError, match=r"--person_column=PatientID.*--unit=image") as error:
        checked(study, label_column="Modality", ignore_checks=True)
    assert "P-a" not in str(error.value)
    assert checked(study, label_column="Modality", unit="image").unit == "image"


def test_one_volume_among_images_cannot_decide_the_unit(checked, write_dicom, tmp_path):
    write_dicom(tmp_path / "a/1.dcm", RAMP, PatientID="1")
    write_dicom(tmp_path / "b/2.dcm", np.stack([RAMP.T, 255 - RAMP]), PatientID="2")
    for unit, cause in ((None, "--unit=person"), ("image", "slices of one file are one person")):
        with pytest.raises(InputError, match=cause):
            checked(tmp_path, unit=unit)
    assert checked(tmp_path, unit="person").persons == ["a/1.dcm", "b/2.dcm", "b/2.dcm"]


def test_no_patient_becomes_a_class_name(checked, study):
    for tag in ("PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID"):
        with pytest.raises(InputError, match="identifies patients"):
            checked(study, None, "PatientID", label_column=tag)
    for folder in "ab":
        (study / folder).rename(study / f"P-{folder}")
    with pytest.raises(InputError, match="--classes"):
        private_data(open_images(study, "PatientID"), None, "PatientID", None)


def test_a_damaged_scan_is_listed_or_skipped(checked, study):
    shutil.copy(SAMPLES / "MR_truncated.dcm", study)
    (study / "empty.dcm").write_bytes(b"")
    options = {"classes": ["CT", "MR"], "person_column": "PatientID", "label_column": "Modality"}
    with pytest.raises(InputError, match=r"MR_truncated.dcm.*empty.dcm.*--skip_unreadable"):
        checked(study, **options)
    with pytest.raises(InputError, match=r"2 of 6 examples .* cut short.*--ignore_checks"):
        checked(study, **options, skip_unreadable=True)
    source = checked(study, **options, **SKIPPING).source
    assert sum(picture is not None for picture in source.pictures()) == 4


def test_too_many_frames_are_refused_from_the_header(write_dicom, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", RAMP, NumberOfFrames=faults.MAX_SLICES + 1)
    with pytest.raises(InputError, match="limit of 4,096 slices"):
        open_images(path)


def test_a_missing_library_names_the_extra(study, monkeypatch):
    monkeypatch.delitem(sys.modules, "vpntk_jax.data.formats.dicom", raising=False)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r"in a clone, run pip install '\.\[medical\]'"):
        open_images(study)
