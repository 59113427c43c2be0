import re
import shlex

import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.data.checks.spending import before_spending
from vpntk_jax.data.labels.classes import Classes
from vpntk_jax.data.labels.persons import checked_persons, persons_of
from vpntk_jax.data.sources.features import FeatureTable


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
        "{c}/{c} ({n}).png",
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
        *[([who], "rounded") for who in ("1.23450E+11", "1,2345E+11", "1e+17", "3-Mar")],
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
