import re
import shlex

import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.data.checks.spending import before_spending, spending_concerns
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.labels.labelling import is_person_heading
from vpntk_jax.data.labels.persons import checked_persons, persons_of
from vpntk_jax.data.sources.features import FeatureTable

ANY = Classes(("ill", "well"), "given")


def table(files, labels=None, **fields):
    """Rows with these files. A NIfTI file gives a slice."""
    names = [file + "#0" * (".nii" in file) for file in files]
    labels = labels or [file.partition("/")[0] if "/" in file else None for file in files]
    return FeatureTable(names, labels, np.zeros((len(files), 1)), files=files, **fields)


def layout(*forms, persons=12, each=3):
    """The files, and whose each is. Person {p} has images {i}; {n} runs through all."""
    pairs = [(p, i) for p in range(persons) for i in range(each)]
    words = ["Ann", "Bob", "Cyd", "Dan", "Eve", "Flo", "Gus", "Hal", "Ida", "Joe", "Kit", "Lou"]
    files = [
        forms[p % len(forms)].format(
            p=p + 1,
            i=i,
            n=n,
            c=["ill", "well"][p % 2],
            k=p % 2,
            name=words[p],
            view=["t1", "t2", "seg"][i],
        )
        for n, (p, i) in enumerate(pairs)
    ]
    return files, [p for p, _ in pairs]


def offered(source, flag):
    with pytest.raises(InputError) as stop:
        persons_of(source, None, None)
    (word,) = shlex.split(re.search(rf"--{flag}=('.*?'|[^\s;,]+)", str(stop.value))[0])
    return word.partition("=")[2]


@pytest.mark.parametrize(
    "forms",
    [
        ["{c}/person{p}_virus_{n}.jpeg"],
        [
            "a/person{p}_virus_{n}.jpeg",
            "b/IM-{p:04}-000{i}.jpeg",
            "b/NORMAL2-IM-{p:04}-000{i}.jpeg",
        ],
        ["{c}/C33P{p}_IMG_20150619_114756a_cell_{n}.png"],
        ["{c}/C{p}P{p}thinF_IMG_20150619_cell_{n}.png"],
        ["{c}/img{n}_Patient-{p:03}.png"],
        ["{c}/img{n}_patient{p}.png", "{c}/{p:05}_{i}.png"],
        ["{c}/sub-{p:02}_ses-{i}_T1w.png"],
        ["{p:08}_00{i}.png"],
        ["{c}/{p}_{view}.jpeg"],
        ["{c}/DME-{p}072015-{i}.jpeg", "{c}/CNV-{p}81630-{i}.jpeg"],
        ["{c}/OAS1_{p:04}_MR1_mpr-1_{n}.jpg"],
        ["{c}/P{p:03}/{i}.png"],
        ["{c}/{p}/{n}.png"],
        ["{c}/{name}/{n}.png"],
        ["{c}/Roe_{name}_1961-03-04/{n}.png"],
        ["{c}/patient{p:05}/study{i}/view1_frontal.jpg"],
        ["{c}/{name}_{name}son_000{i}.jpg"],
        ["{c}/site{k}_{p:04}_{i}.png", "{c}/site7_{p:04}_{i}.png"],
        ["{c}/{k}_{p:04}_{i}.png"],
        ["{c}/train_{p:04}_{i}.png"],
        ["{c}/img{n}_id{p}.png"],
        ["{c}/patient_{name}_{i}.png"],
        ["{c}/patient_4a{p:02}f1_{i}.png"],
        ["{c}/TCGA-A1-A{p:02}B-01Z_{n}.png"],
        ["{c}/p1{k}/p1{k}{p:06}/{n}.png"],
        ["{c}/ADNI_002_S_{p:04}_MR_{i}.nii", "{c}/ADNI_011_S_{p:04}_MR_{i}.nii"],
        ["{c}/sub-NDAR4{name}_ses-{i}_T1w.nii.gz"],
        ["{c}/{name}_seq{view}.nii.gz"],
        ["{c}/p{p}_{view}.nii.gz"],
        ["{c}/{name}_{view}.nii"],
        ["{c}/BraTS20_Training_{p:03}_{view}.nii"],
        ["{c}/case_{p:05}/{view}.nii.gz"],
        ["{view}-{p}.nii"],
        ["{view}/{name}.nii.gz"],
    ],
    ids=lambda forms: forms[-1],
)
def test_repeats_in_names_stop_with_a_pattern_that_works(forms):
    files, truth = layout(*forms)
    found = persons_of(table(files), None, offered(table(files), "person_pattern"))
    assert not [c for c in spending_concerns(table(files), ANY, found) if "patient's" in c.text]
    assert len(set(zip(found, truth, strict=True))) == len(set(found)) == 12


@pytest.mark.parametrize(
    "form",
    [
        "{c}/IMG_{n:04}.png",
        "{c}/{c}.{n}.jpg",
        "{c}/person{n}_virus_{p}.jpeg",
        "{c}/IMG_202003{p:02}_1200{n:02}.jpg",
        "{c}/Screenshot 2020-03-{p:02} at 10.{n}.png",
        "{c}/n0144076{k}_{n}.JPEG",
        "{c}/{k}_{n}.png",
        "{c}/img_{k}_{n}.png",
        "{c}/batch{p}_{n}.png",
        "{c}/Tr-gl_{n:04}.jpg",
        "{c}/image ({n}).png",
        "{c}/{p:02}-03-2021_{n}.png",
        "{c}/{p}0x_{n}.png",
        "{c}/n014407{p:02}_{n}.JPEG",
        "{c}/16000000{p:02}.{n}.png",
        "{c}/1{p:02}CANON/IMG_{n:04}.JPG",
        "{c}/hospital_{p}/{n}.png",
        "{c}/{p:02}/{p:02}c4ca4238a0b9238{n:02}.png",
        "{c}/images/{n}.png",
        "{c}/batch_{p}/{n}.png",
        "{c}/2021-{p:02}/{n}.png",
        "{c}/{view}/{n}.png",
        "{c}/p{n}_t1.nii.gz",
        "{c}/patient{n}/scan.png",
        "{name}/{n}.png",
        "{p}/{n}.png",
    ],
)
def test_ordinary_names_do_not_stop(form):
    files, _ = layout(form)
    for labels in (None, [None] * len(files)):
        assert persons_of(table(files, labels), None, None) in (None, files)


@pytest.mark.parametrize(
    "copy",
    ["IMG_{} (1).png", "IMG_{} 2.png", "IMG_{} - Copy.png", "IMG_{} copy 2.png", "IMG_{}.jpg"],
)
def test_a_file_managers_copies_are_no_persons(copy):
    files = [
        f"{c}/{form.format(n)}" for c in "ab" for n in range(9) for form in ("IMG_{}.png", copy)
    ]
    assert persons_of(table(files), None, None) is None


def test_a_volumes_copy_is_the_same_person():
    files = ["a/p1.nii", "a/p1.nii.gz", "b/p2.nii"]
    found = persons_of(table(files), None, offered(table(files), "person_pattern"))
    assert found == ["p1", "p1", "p2"]


def test_a_second_image_under_a_bare_number_is_a_persons():
    files = [f"{'ab'[n % 2]}/{4400 + n}{end}.png" for n in range(9) for end in ("", " (2)")]
    assert len(set(persons_of(table(files), None, offered(table(files), "person_pattern")))) == 9


def test_a_pattern_that_misses_files_says_so():
    with pytest.raises(InputError, match=r"by --person_pattern.*: b/x\.png;"):
        persons_of(table(["a/p1.png", "b/x.png"]), None, r"p\d")


def test_numbers_that_restart_in_each_class_are_no_persons():
    for form in ("{c}/{n}.png", "{c}/p{n}.png", "{c}/{n}_{c}.png", "{c}/case{n}.png"):
        files = [form.format(c=c, n=n) for c in "ab" for n in range(12)]
        assert persons_of(table(files), None, None) is None


def test_the_explicit_ways_on():
    files, _ = layout("{c}/person{p}_{n}.png")
    assert persons_of(table(files, reading={"unit": "image"}), None, None) is None
    files, _ = layout("{c}/p{p}_{view}.nii")
    with pytest.raises(InputError, match=re.escape("--person_pattern='^(/?.+)'")):
        persons_of(table(files, reading={"unit": "person"}), None, None)
    assert persons_of(table(files), None, "^(/?.+)") == files


def test_a_column_stops_only_where_persons_repeat():
    files = [f"{'ab'[n % 2]}/{n}.png" for n in range(6)]
    columns = {"lesion_id": list("112345"), "Patient ID": list("111223")}
    assert offered(table(files, person_candidates=columns), "person_column") == "Patient ID"
    columns = {"patient": list("123456"), "case": list("010101"), "subject": ["", "NA"] * 3}
    assert persons_of(table(files, person_candidates=columns), None, None) is None


@pytest.mark.parametrize(
    "heading",
    [
        "Pat.-Nr.",
        "ID paciente",
        "bcr_patient_barcode",
        "originalPatientID",
        "case_submitter_id",
        "slide_id",
        "Accession",
        "StudyInstanceUID",
    ],
)
def test_headings_that_may_name_persons(heading):
    assert is_person_heading(heading)
    files = [f"{'ab'[n % 2]}/{n}.png" for n in range(6)]
    source = table(files, person_candidates={heading: list("112345")})
    assert offered(source, "person_column") == heading


def test_other_headings():
    others = ["id", "patient_age", "Patient Sex", "patient_image_id", "case_type_id", "study_id"]
    assert not list(filter(is_person_heading, others))


def test_ids_below_a_merged_cell_stop_before_persons_are_named():
    files = [f"{'ab'[n % 2]}/{n}.png" for n in range(6)]
    source = table(files, person_candidates={"patient": ["P1", "", "P2", "", "", "P3"]})
    with pytest.raises(InputError, match=r"merged cell.*--person_column=patient"):
        persons_of(source, None, None)


def test_namesakes_and_numbered_lesions_are_not_one_patient(caplog):
    files, truth = layout("{c}/{n}.png")
    names = [f"Roe {'AABCDEFGHIJK'[p]}" for p in truth]
    source = table(
        files, person_candidates={"Patient Name": names, "lesion_id": ["1", "2", "3"] * 12}
    )
    before_spending(source, ANY, list(map(str, truth)))
    assert "by Patient Name" in caplog.text
    with pytest.raises(InputError, match="by Patient Name"):
        before_spending(source, ANY, files)


def test_classes_and_sites_are_no_persons():
    files = [f"{ANY.names[n % 2]}/{n}.png" for n in range(200)]
    for persons in (table(files).labels, ["north", "south", "east", "west"] * 50, ["A"] * 200):
        with pytest.raises(InputError, match="would be noise"):
            before_spending(table(files), ANY, persons)


def test_persons_that_split_a_patient_stop():
    files, truth = layout("{c}/person{p}_{n}.png")
    classes, singles = Classes(("ill", "well"), "given"), list(map(str, range(len(files))))
    with pytest.raises(InputError, match=r"by their names.*--person_pattern="):
        before_spending(table(files), classes, singles)
    with pytest.raises(InputError, match="--person_column=mrn"):
        before_spending(
            table(files, person_candidates={"mrn": list(map(str, truth))}), classes, singles
        )


@pytest.mark.parametrize(
    ("persons", "cause"),
    [
        *[
            ([who], "rounded")
            for who in ("1.23450E+11", "1,2345E+11", "1e+17", "3-Mar", "2024-03-12")
        ],
        ([f"123456789{n}12345000" for n in range(4)], "rounded"),
        *[
            ([who], "name no person")
            for who in (
                "ANON",
                "Anonymous",
                "ANON^ANON",
                "de-identified",
                "REMOVED",
                "No ID",
                "xxx",
            )
        ],
        *[([who], "name no person") for who in ("####", "-1", "N.A.", "#NAME?", "\u200b", None)],
        (["ditto"], "name no person"),
        *[([who], "several persons") for who in ("Q1, Q2", "Q1/Q2")],
        (["000000"] * 5, "name no person"),
        *[([f"P7{mark}"], "invisible") for mark in "\u200b\ufeff\xad\u200e\0\ufffd\u200d"],
        *[
            ([who, "P007"], "one person")
            for who in ("P-7", "p007", "P 007", "\u0420007", "7", "P_07")
        ],
        (["123-456", "123456"], "one person"),
        (["Roe^Jane", "jane roe"], "one person"),
        (["José", "Jose"], "one person"),
    ],
)
def test_damaged_identities_stop(persons, cause):
    persons = ["Q1", "Q2", *persons]
    with pytest.raises(InputError, match=cause):
        checked_persons(list(map(str, range(len(persons)))), persons)


def test_sound_identities_pass():
    persons = [
        "0",
        "1",
        "10",
        "1-23",
        "12-3",
        "ANON1",
        "ANON2",
        "12e45",
        "01a1",
        "1a01",
        "A7",
        "B7",
    ]
    persons += ["1.2.840.10", "1.2.84.10", "می\u200cشود", "王伟", "a", "x", "ab", "ba"]
    assert checked_persons(persons, persons) == persons
