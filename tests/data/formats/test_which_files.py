import shutil

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

from vpntk_jax import InputError
from vpntk_jax.data.sources.opening import open_images

PHOTO = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
MASK = np.pad(np.full((8, 8), 255, np.uint8), 4)


def put(root, names, pixels=PHOTO):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".nii.gz"):
            nibabel.save(nibabel.Nifti1Image(np.dstack([pixels] * 2), np.eye(4)), root / name)
        else:
            Image.fromarray(pixels).save(root / name, "png")
    return root


def stops(data, person_column=None, **options):
    source = open_images(data, person_column, **options)
    return "\n".join(c.text for c in source.concerns() if c.stops(source.reading))


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
        {"ImageType": ["DERIVED", "SECONDARY", "OTHER", "CT_SOM5 PROT"]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "OVERVIEW", "NONE"]},
        {"Modality": "MR", "SeriesDescription": "3-pl_localizer"},
        {"Modality": "CT", "SeriesDescription": "Dose Report"},
        {"Modality": "MR", "SeriesDescription": "3 Plane Loc"},
        {"Modality": "MR", "SeriesDescription": "SURVEY"},
        {"Modality": "OT", "SeriesDescription": "Screen Save"},
        {"Modality": "DOC"},
        {"Modality": "RTDOSE"},
        {"SOPClassUID": pydicom.uid.RTDoseStorage},
        {"SOPClassUID": pydicom.uid.SegmentationStorage, "NumberOfFrames": 9000},
    ],
)
def test_what_is_no_example_is_left_out_by_its_tags(said, write_dicom, tmp_path, tags):
    write_dicom(tmp_path / "a.dcm", PHOTO, Modality="CT", SeriesDescription="Chest low dose")
    slice_tags = {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], "SeriesDescription": "No scout"}
    write_dicom(tmp_path / "c.dcm", PHOTO, Modality="CT", **slice_tags)
    write_dicom(tmp_path / "b.dcm", PHOTO, SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    write_dicom(tmp_path / "other.dcm", PHOTO, **tags)
    assert open_images(tmp_path).names == ["a.dcm", "b.dcm", "c.dcm"]
    assert "other.dcm" in said(tmp_path) and not stops(tmp_path)


def test_masks_are_left_out_by_their_folder_or_their_name_and_pixels(said, tmp_path):
    kept = ["ill/images/1.png", "mask/1.png", "ill/3_mask.png", "ill/p1_t1.nii.gz"]
    put(tmp_path, kept)
    put(tmp_path, ["label_0/1.png", "ill/drawing.png"], MASK)
    put(tmp_path, ["masks/1.png", "ill/Mask/1.png", "ill/lung masks/1.png", "labelsTr/1.nii.gz"])
    put(tmp_path, ["ManualMask/1.png", "ill/1_mask_2.png", "ill/p1_seg.nii.gz", "gt/1.png"], MASK)
    labels = nibabel.Nifti1Image(np.dstack([PHOTO] * 2), np.eye(4))
    labels.header.set_intent("label")
    nibabel.save(labels, tmp_path / "ill/atlas.nii")
    assert set(open_images(tmp_path).files) == {*kept, "label_0/1.png", "ill/drawing.png"}
    assert "Leaving out masks: " in said(tmp_path) and not stops(tmp_path)


def test_people_in_masks_are_never_dropped_in_silence(tmp_path):
    names = ["mask/1.png", "no_mask/1.png", "with_masks/1.png"]
    assert open_images(put(tmp_path / "train", names)).names == names
    assert "rename its folder" in stops(tmp_path)


@pytest.mark.parametrize("suffix", ["heic", "CR2", "svs", "nrrd", "png.gz", "download"])
def test_many_images_in_a_foreign_format_are_a_stop(said, tmp_path, suffix):
    put(tmp_path, [*(f"a/{n}.png" for n in range(40)), f"a/x.{suffix}", f"a/0.{suffix}"])
    assert f"a/x.{suffix}" in said(tmp_path) and not stops(tmp_path)
    put(tmp_path, [f"b/y.{suffix}"])
    assert "would be left out" in stops(tmp_path, skip_unreadable=True)
    with pytest.raises(InputError, match="convert them to PNG"):
        open_images(tmp_path / "b")


def test_many_skipped_or_nan_images_are_a_stop(tmp_path):
    put(tmp_path, [f"{n}.png" for n in range(40)])
    images = np.random.default_rng(0).random((40, 8, 8))
    for count in (1, 2):
        (tmp_path / f"{count}.png").write_bytes(b"")
        images[count, 0, 0] = np.nan
        for data in (tmp_path, (images, None)):
            assert bool(stops(data, skip_unreadable=True)) == (count == 2)


def test_one_dicom_file_cannot_drop_the_pictures(write_dicom, tmp_path):
    root = put(tmp_path / "data", ["1.png", "2.png"])
    (table := tmp_path / "t.csv").write_text("PatientID,label\n1,a\n2,b\n")
    options = {"labels": table, "file_column": "PatientID"}
    write_dicom(root / "x.dcm", PHOTO, PatientID="2", Modality="CT")
    for flags in (options, {"label_column": "Modality"}):
        with pytest.raises(InputError, match="--format=dicom or --format=pictures"):
            open_images(root, **flags)
    assert open_images(root, format="pictures", **options).labels == ["a", "b"]
    assert open_images(root, format="dicom", **options).names == ["x.dcm"]
    assert open_images(root).names == ["1.png", "2.png", "x.dcm"]
    with pytest.raises(InputError, match=r"x.dcm and x.png may be one image twice.*--format"):
        open_images(put(root, ["x.png"]))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"IssuerOfPatientID": "B"}, "two issuers"),
        ({"PatientName": "van Roe^John"}, "two names"),
        ({"PatientBirthDate": "19700101"}, "two dates of birth"),
        ({"PatientName": "VAN ROE^JANE^Q^^", "IssuerOfPatientID": ""}, ""),
    ],
)
def test_one_identifier_for_two_patients_is_a_stop(write_dicom, tmp_path, other, cause):
    tags = {"PatientID": "17", "IssuerOfPatientID": "A", "PatientName": "van Roe^Jane"}
    tags["PatientBirthDate"] = "19610304"
    write_dicom(tmp_path / "a.dcm", PHOTO, **tags)
    write_dicom(tmp_path / "b.dcm", PHOTO, **tags | other)
    found = stops(tmp_path, "PatientID")
    assert cause in found and bool(found) == bool(cause) and "Roe" not in found


def test_codes_label_by_their_meaning_and_identifiers_never(write_dicom, tmp_path):
    code, reference = pydicom.Dataset(), pydicom.Dataset()
    code.CodeValue, code.CodeMeaning, reference.ReferencedSOPInstanceUID = "1", "Chest", "1.2"
    path = write_dicom(
        tmp_path / "a.dcm",
        PHOTO,
        AnatomicRegionSequence=[code],
        ReferencedImageSequence=[reference],
    )
    assert open_images(path, label_column="AnatomicRegionSequence").labels == ["Chest"]
    with pytest.raises(InputError, match="neither text nor codes"):
        open_images(path, label_column="ReferencedImageSequence")
    for tag in (
        "ClinicalTrialSubjectID",
        "ClinicalTrialSubjectReadingID",
        "AdmissionID",
        "StudyID",
    ):
        with pytest.raises(InputError, match="identifies patients"):
            open_images(path, label_column=tag)


def test_a_file_of_arrays_for_each_image_is_a_stop_but_a_model_is_not(tmp_path):
    put(tmp_path, ["a/1.png", "a/2.png", "model.h5", "features.npz"])
    assert not stops(tmp_path)
    assert "would be left out" in stops(put(tmp_path, [f"b/x{n}.h5" for n in range(5)]))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_among_the_images_is_a_stop_until_it_is_unpacked(tmp_path, kind):
    root = put(tmp_path / "data", ["a/1.png", "b/1.png"])
    more = put(tmp_path / "more", ["2.png", "3.png"])
    shutil.make_archive(root / "download", kind, more)
    assert not stops(root)
    shutil.make_archive(root / "b" / "more", kind, more)
    assert "holds further images" in stops(root)
    assert not stops(put(root, ["b/2.png", "b/3.png"]))


def test_a_rare_class_in_a_foreign_format_is_a_stop(tmp_path):
    put(tmp_path, [*(f"common/{n}.png" for n in range(70)), "rare/1.png", "rare/2.heic"])
    assert not stops(tmp_path)
    assert "most images in rare/" in stops(put(tmp_path, ["rare/3.heic"]))


def test_a_typed_class_is_never_lost_as_masks_or_in_an_archive(checked, tmp_path):
    root = put(tmp_path / "data", ["gloves/1.png", "Masks/2.png"])
    shutil.make_archive(root / "gowns", "zip", put(tmp_path / "gowns", ["3.png"]))
    assert checked(root, ["gloves", "visors"]).source.names == ["gloves/1.png"]
    for name, cause in (("masks", "rename the folder"), ("gowns", "gowns.zip is not read")):
        with pytest.raises(InputError, match=cause):
            checked(root, ["gloves", name])
