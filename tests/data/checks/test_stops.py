"""Each stop as a user meets it: through the binary or the core, with nothing spent or written."""

import shlex
import shutil

import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import Dataset, InputError, open_dataset
from vpntk_jax.cli.main import main

IMAGES = np.random.default_rng(0).integers(256, size=(12, 8, 8), dtype=np.uint8)
LABELS = ["ill", "well"] * 6
PERSONS = [f"P{n // 4}{n % 2}" for n in range(12)]
CLASSES = "--classes=ill,well"


def folder(root, form="{c}/IMG_{n:04}.png"):
    for n, (image, c, p) in enumerate(zip(IMAGES, LABELS, PERSONS, strict=True)):
        (path := root / form.format(n=n, c=c, p=p[1:])).parent.mkdir(parents=True, exist_ok=True)
        if ".nii" in form:
            nibabel.save(nibabel.Nifti1Image(np.dstack([image, image.T]), np.eye(4)), path)
        else:
            Image.fromarray(image).save(path, "PNG")
    return [f"--data={root}"]


def table(root, labels=LABELS, persons=PERSONS):
    rows = [f"{n}.png,{c},{p}" for n, (c, p) in enumerate(zip(labels, persons, strict=True))]
    (path := root.with_suffix(".csv")).write_text("\n".join(["file,label,patient", *rows]))
    return [*folder(root, "{n}.png"), f"--labels={path}"]


def npz(root):
    np.savez(path := root.with_suffix(".npz"), images=IMAGES, labels=LABELS, subject_id=PERSONS)
    return [f"--data={path}"]


def parquet(root):
    folder(files := root.with_name("files"), "{n}.png")
    images = [{"bytes": (files / f"{n}.png").read_bytes(), "path": None} for n in range(12)]
    about = '{"info": {"features": {"label": {"_type": "ClassLabel", "names": ["ill", "well"]}}}}'
    rows = pa.table({"image": images, "label": [0, 1] * 6, "patient_id": PERSONS})
    pq.write_table(
        rows.replace_schema_metadata({"huggingface": about}), path := root.with_suffix(".parquet")
    )
    return [f"--data={path}"]


def mostly_heic(root):
    flags = folder(root)
    for n in range(20):
        (root / f"ill/{n}.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    return flags


def by_patient(root, who):
    return [*table(root, persons=[who, *PERSONS[1:]]), CLASSES, "--person_column=patient"]


STOPS = {
    "no classes": (folder, CLASSES),
    "a data set's own list": (lambda root: [*parquet(root), "--unit=image"], CLASSES),
    "persons as classes": (
        lambda root: folder(root, "Roe_Jane_1961-03-{p}/{n}.png"),
        "like persons",
    ),
    "a typo": (lambda root: [*folder(root), "--classes=ill,wlel"], CLASSES),
    "heic": (lambda root: [*mostly_heic(root), CLASSES], "20 of 32 examples"),
    "merged cells": (
        lambda root: [*table(root, ["ill", "", "well", ""] * 3), CLASSES, "--unit=image"],
        "merged",
    ),
    "a rounded id": (lambda root: by_patient(root, "1.23450E+11"), "rounded"),
    "two spellings": (lambda root: by_patient(root, "P-1"), "one person?"),
    "repeats": (lambda root: [*folder(root, "{c}/person{p}_{n}.png"), CLASSES], "--person_pattern"),
}


@pytest.mark.parametrize("name", STOPS)
def test_a_spend_stops_as_the_preview_said(name, tmp_path, capsys, state, any_weights):
    make, cause = STOPS[name]
    flags, weights = make(tmp_path / "data"), any_weights()
    assert main(["preview", *flags, f"--out={tmp_path / 'seen'}"]) == 0
    said = [line for line in capsys.readouterr().out.splitlines() if cause in line]
    assert said[0].startswith("Stops a spend: ")
    flags += ["--backbone=resnet18", *[f"--weights={weights}"] * bool(weights)]
    assert main(["train", *flags, "--epsilon=1", f"--out={tmp_path / 'run'}"]) != 0
    assert said[0].removeprefix("Stops a spend: ") in capsys.readouterr().err
    assert not [*state.rglob("*ledger.json"), *tmp_path.glob("run/[!.]*")]


@pytest.mark.parametrize(
    "make",
    [
        table,
        npz,
        parquet,
        lambda root: folder(root, "{c}/C33P{p}_IMG_2015_cell_{n}.png"),
        lambda root: folder(root, "{c}/p{p}_t{n}.nii.gz"),
    ],
    ids=["table", "npz", "parquet", "names", "nifti"],
)
def test_the_offered_flag_protects_whole_persons_in_every_source(make, tmp_path, capsys):
    command = ["preview", *make(tmp_path / "data"), CLASSES, f"--out={tmp_path / 'seen'}"]
    main(command)
    offer = "--person_" + capsys.readouterr().out.partition(" with --person_")[2]
    lexer = shlex.shlex(offer, posix=True, punctuation_chars=";")
    lexer.whitespace_split = True
    assert main([*command, lexer.get_token()]) == 0
    shown = capsys.readouterr().out
    assert "of 6 persons" in shown and "Stops" not in shown


@pytest.mark.parametrize("examples", [IMAGES, IMAGES[:, 0] / 255])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": None}, CLASSES),
        ({"classes": ["ill", "wlel"]}, CLASSES),
        ({"persons": ["ANON", *PERSONS[1:]]}, "placeholder"),
        ({"persons": [None, *PERSONS[1:]]}, "name no person"),
        ({"persons": [np.nan, *range(11)]}, "name no person"),
        ({"persons": 1e17 + 64 * np.arange(12.0)}, "rounded"),
        ({"persons": np.float32(4e7) + np.arange(12, dtype=np.float32)}, "rounded"),
    ],
)
def test_arrays_meet_the_same_stops(examples, options, cause):
    with pytest.raises(InputError, match=cause):
        Dataset(examples, LABELS, **{"classes": ["ill", "well"]} | options).examples.checked()


def test_a_forgotten_table_does_not_make_one_class(tmp_path):
    table(tmp_path / "data")
    with pytest.raises(InputError, match=r"--labels.*--unlabelled"):
        open_dataset(tmp_path / "data").examples.checked()
    assert open_dataset(tmp_path / "data", unlabelled=True).examples.checked().classes.unlabelled
    assert Dataset(IMAGES).examples.checked().classes.unlabelled


def test_a_rare_class_is_not_skipped_as_unreadable(photos, tmp_path):
    (shutil.copytree(photos, root := tmp_path / "data") / "rare").mkdir()
    (root / "rare/1.png").write_text("")
    with pytest.raises(InputError, match="1 of the 1 examples of 'rare' are unreadable"):
        open_dataset(root, classes="across,down,rare", skip_unreadable=True).examples.checked()


def test_images_on_another_scale_stop_but_a_few_bright_pixels_do_not(tmp_path):
    def stops(images):
        return vpntk_jax.preview((images, LABELS), classes="ill,well", out=tmp_path)["stops"]

    images = IMAGES / 255
    images[:3, 0, 0] = 2
    assert not stops(images)
    images[:3] = IMAGES[:3]
    assert "3 of 12 images lie so far outside the range 0 to 1" in stops(images)[0]


@pytest.mark.parametrize("tag", ["IssuerOfPatientID", "PatientName"])
def test_one_patient_id_for_two_people(write_dicom, tmp_path, tag):
    for n, who in enumerate(["North", "South"]):
        write_dicom(tmp_path / LABELS[n] / f"{n}.dcm", IMAGES[n], PatientID="7", **{tag: who})
    with pytest.raises(InputError, match="one PatientID under two"):
        open_dataset(tmp_path, classes="ill,well", person_column="PatientID").examples.checked()


@pytest.mark.parametrize(
    ("make", "column"), [(table, "patient"), (npz, "subject_id"), (parquet, "patient_id")]
)
def test_groups_come_from_any_source(make, column, tmp_path):
    options = dict(flag[2:].split("=") for flag in make(tmp_path / "data"))
    data = open_dataset(classes="ill,well", group_column=column, unit="image", **options)
    source = data.examples.source
    assert list(source.groups[:2]) == PERSONS[:2]
    assert sorted(source.groups) == sorted(PERSONS)
