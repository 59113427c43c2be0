import shlex

import numpy as np
import pytest
from absl import flags

from vpntk_jax.data.labels.classes import ClassesNotTyped, split_names, typed_classes
from vpntk_jax.data.sources.opening import open_images


def labelled(labels, **reading):
    return open_images((np.zeros((len(labels), 8, 8), np.uint8), np.array(labels)), **reading)


def refusal(labels, **reading):
    with pytest.raises(ClassesNotTyped) as stop:
        typed_classes(labelled(labels, **reading), None, unlabelled=True)
    return str(stop.value)


@pytest.mark.parametrize(
    "names",
    [
        ["NORMAL", "PNEUMONIA"],
        ["0", "1", "2"],
        ["it's $HOME", 'mass, "benign"', "no tumour"],
        ["Mild_Demented", "Moderate_Demented", "Non_Demented", "Very_Demented"],
        ["COVID-19", "grade 1", "T2", "p53"],
    ],
)
def test_the_list_that_is_offered_can_be_pasted(names):
    message = refusal(names)
    (flag,) = shlex.split(message[message.index("--classes=") :])
    typed = flag.removeprefix("--classes=")
    assert flags.ListParser().parse(typed) == split_names(typed) == sorted(names)


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["Roe_Jane_1961-03-04", "Doe_John_1955-11-23"], "persons"),
        (["Roe Jane 04.03.1961", "DOE^JOHN"], "persons"),
        (["Jane Roe", "John Doe", "Erika Mustermann", "Ola Nordmann"], "persons"),
        (["patient_01", "patient_02", "P0003"], "persons"),
        (["4471902", "4471977"], "persons"),
        (["00000", "00001"], "shards"),
        (["images_001", "images_002"], "shards"),
        (["train", "test"], "splits"),
    ],
)
def test_what_is_no_class_is_not_offered(names, kind):
    assert f"look like {kind}" in refusal(names)
    assert "--classes=" not in refusal(names)


def test_the_spelling_and_order_are_the_users():
    source = labelled(["NORMAL", "PNEUMONIA"])
    classes = typed_classes(source, ["Pneumonia", "covid", "normal"])
    assert (classes.names, classes.source) == (("Pneumonia", "covid", "normal"), "given")
    assert classes.indices(source.labels).tolist() == [2, 0]


def test_words_may_be_parted_in_any_way_but_the_closest_spelling_wins():
    source = labelled(["SeaLake", "sea_lake", "sea lake\u200b", "1-2", "12"])
    assert typed_classes(source, ["Sea lake", "12"]).indices(source.labels).tolist() == [
        0,
        0,
        0,
        -1,
        1,
    ]
    assert typed_classes(source, ["sealake", "sea_lake"]).indices(source.labels)[:2].tolist() == [
        0,
        1,
    ]


@pytest.mark.parametrize("mark", "|;")
def test_lists_are_offered_as_findings(mark):
    labels = ["Edema", f"Edema{mark}Mass", "No Finding"]
    assert refusal(labels).endswith(f"--label_separator='{mark}' --classes=Edema,Mass")
    source = labelled(labels, label_separator=mark)
    assert typed_classes(source, "Edema,Mass").indices(source.labels).tolist() == [
        [1, 0],
        [1, 1],
        [0, 0],
    ]


def test_numbered_columns_are_named_in_order():
    hot = [[1, 0], [0, 1], [1, 1]]
    assert "2 columns in order" in refusal(hot, multi_label=True)
    source = labelled(hot, multi_label=True)
    assert typed_classes(source, ["b", "a"]).indices(source.labels).tolist() == hot


def test_data_without_labels_needs_no_list():
    assert typed_classes(labelled(["a", "b"], unlabelled=True), None, unlabelled=True).unlabelled
