import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.data.batches import batches
from vpntk_jax.data.labels import patterns
from vpntk_jax.data.labels.classes import Classes, choose_classes, classes_of
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import open_images

IMAGES = np.random.default_rng(0).integers(256, size=(3, 6, 6), dtype=np.uint8)
CHEXPERT = (
    "Path,Sex,Edema,Lung Opacity\nsecret000,F,1.0,1.0\nsecret001,M,-1.0,\nsecret002,F,0.0,1.0E+00\n"
)
COLUMNS = {"label_columns": ["Lung Opacity", "Edema"]}


@pytest.fixture
def table(checked, write_folder, tmp_path):
    root = write_folder(tmp_path, IMAGES, ["images"] * 3) / "images"

    def read(text, **options):
        (tmp_path / "t.csv").write_text(text)
        return checked(root, labels=tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    ("uncertain", "row"), [(None, [0, 0]), ("present", [0, 1]), ("skip", [-1, -1])]
)
def test_chexperts_columns(table, uncertain, row):
    data = table(CHEXPERT, multi_label=True, uncertain=uncertain, **COLUMNS)
    assert data.classes == Classes(("Lung Opacity", "Edema"), "given", multi_label=True)
    assert data.labels.tolist() == [[1, 1], row, [1, 0]]
    (batch,) = batches(data.source, data.labels, size=8, channels=1, batch_size=4, title="")
    assert batch.labels.tolist() == [[1, 1], row, [1, 0], [-1, -1]]


def test_one_column_a_class_as_in_isic(table):
    isic = "image,MEL,NV\nsecret000,0.0,1.0\nsecret001,1.0,0.0\nsecret002,0.0,0.0\n"
    assert table(isic, label_columns="MEL,NV", skip_unlisted=True).labels.tolist() == [1, 0, -1]
    with pytest.raises(InputError, match=r"secret000\.png; pass --multi_label"):
        table(CHEXPERT, **COLUMNS)
    with pytest.raises(InputError, match=r"Sex holds 'F' for secret000"):
        table(CHEXPERT, label_columns=["Edema", "Sex"])


def test_nihs_lists(table):
    nih = "Image Index,Finding Labels\nsecret000,Mass|Edema\nsecret001,No Finding\nsecret002,Mass|"
    data = table(nih, classes="Edema,Mass", multi_label=True, label_separator="|")
    assert (data.classes.names, data.labels.tolist()) == (
        ("Edema", "Mass"),
        [[1, 1], [0, 0], [0, 1]],
    )
    listed = table(nih, classes=["mass", "No Finding"], label_separator="|")
    assert listed.labels.tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("examples", [IMAGES, IMAGES[:, 0]])
def test_a_multi_hot_array_is_named_by_its_columns(examples):
    hot = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 0]])
    source = open_source((examples, hot), multi_label=True)
    assert classes_of(source).names == ("0", "1", "2")
    for given in (None, ["c", "b", "a"], Classes(("c", "b", "a"), "given", True)):
        np.testing.assert_array_equal(classes_of(source, given).indices(source.labels), hot)
    with pytest.raises(InputError, match="3 columns"):
        classes_of(source, ["a", "b"])
    with pytest.raises(InputError, match="--multi_label"):
        open_source((examples, hot))
    with pytest.raises(InputError, match="must be 1, 0"):
        open_source((examples, hot * 2), multi_label=True)


def test_a_number_written_in_two_ways(table):
    text = "file,label\nsecret000,0.0\nsecret001,1\nsecret002,1.0\n"
    for labels in (["1", "1.0"], ["NA", "NA."], ["NA", "ＮＡ"]):
        with pytest.raises(InputError, match="written in two ways"):
            choose_classes(labels)
    assert table(text, classes=["0", "1"]).labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["no\xa0finding", "می\u200cشود", "肺\u3000炎"])
def test_spaces_and_joiners_are_part_of_a_name(checked, table, write_folder, tmp_path, name):
    source = open_images(write_folder(tmp_path / "classes", IMAGES, ["a", name, name]))
    assert classes_of(source).names == ("a", name)
    text = f"file,label\nsecret000,a\nsecret001,{name}\nsecret002,a\n"
    assert table(text, classes=[name, "a"]).labels.tolist() == [1, 0, 1]


def test_an_accent_is_one_letter_however_it_was_typed(table):
    text = "file,label\nsecret000,e\u0301\nsecret001,f\nsecret002,é\n"
    assert table(text, classes="f,é").labels.tolist() == [1, 0, 1]


def test_one_row_for_each_finding(table):
    text = "file,label,sex\nsecret000,a,F\nsecret001,No finding,\nsecret000,b,F\nsecret002,b,M\n"
    data = table(text, classes="a,b", multi_label=True, group_column="Sex")
    assert data.labels.tolist() == [[1, 1], [0, 0], [0, 1]]
    assert data.source.groups == ["F", None, "M"]
    with pytest.raises(InputError, match=r"lines 2 and 4 .* --multi_label"):
        table(text, classes="a,b")


def test_a_table_by_patient_and_groups_from_a_tag(write_dicom, tmp_path):
    for number, (who, sex) in enumerate([("007", "F"), ("007", "F"), ("8", "M")]):
        write_dicom(tmp_path / f"{number}.dcm", IMAGES[number], PatientID=who, PatientSex=sex)
    (table := tmp_path / "t.csv").write_text("PatientID,label\n7,a\n8,b\n")
    options = {"labels": table, "file_column": "PatientID", "group_column": "PatientSex"}
    source = open_images(tmp_path, **options)
    assert (source.labels, source.groups) == (list("aab"), list("FFM"))
    for rows, cause in [("7,a", "no row"), ("7,a\n8,b\n9,b", "that of no file")]:
        table.write_text(f"PatientID,label\n{rows}")
        with pytest.raises(InputError, match=cause):
            open_images(tmp_path, **options).check()
    write_dicom(tmp_path / "3.dcm", IMAGES[0], PatientID="7")
    with pytest.raises(InputError, match="fit one row"):
        open_images(tmp_path, **options)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"^(a|aa)+\1$", "takes too long"),
        ("a{99999999999999999999}", "limit"),
        ("((a{999}){999}){999}", "limit"),
        ("(?x)a{ 99 999 999 }", "limit"),
        ("(" * 499 + ")" * 499, "no regular expression"),
        ("a" * 1001, "at most"),
    ],
    ids=range(6),
)
def test_a_pattern_without_end_is_refused(pattern, cause, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.02)
    with pytest.raises(InputError, match=cause):
        patterns.matches(["a" * 80 + ".png"], pattern, "person_pattern")


def test_labels_from_file_names(photos):
    assert open_images(photos, label_pattern=r"(\d)\.png").labels[:3] == ["0", "1", "2"]
    assert open_images(photos, label_pattern=r"^(d)own/").labels[74:76] == [None, "d"]
    with pytest.raises(InputError, match="matches none"):
        open_images(photos, label_pattern="cat")


def test_unlabelled_images_are_one_class_where_that_is_allowed(photos):
    for source in (open_images(photos / "down"), open_images(photos, unlabelled=True)):
        classes = classes_of(source, unlabelled=True)
        assert classes.unlabelled and not classes.indices(source.labels).any()
        with pytest.raises(InputError, match="no labels"):
            classes_of(source)


@pytest.mark.parametrize(
    "options",
    [
        {"multi_label": True},
        {"label_column": "x"},
        {"label_columns": ["x", "y"]},
        {"file_column": "x"},
        {"uncertain": "skip"},
        {"task": "hair"},
    ],
)
def test_an_option_is_never_ignored(photos, options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        open_images(photos, **options)
