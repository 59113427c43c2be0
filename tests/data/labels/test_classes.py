import random

import numpy as np
import pytest

from vpntk_jax.data.labels.classes import (
    choose_classes,
    class_of_folder,
    folder_of_class,
    label_names,
)
from vpntk_jax.errors import InputError


def test_names_from_the_data_are_sorted_and_marked():
    classes = choose_classes(["dog", None, "cat", "Dog"])
    assert (classes.names, classes.source) == (("cat", "dog"), "data")


def test_a_given_list_keeps_empty_classes_and_drops_other_labels():
    classes = choose_classes(["Dog", "fox"], ["dog", " cat", ""])
    assert (classes.names, classes.source) == (("dog", "cat"), "given")
    assert classes.indices(["Dog", "fox", None]).tolist() == [0, -1, -1]


def test_numbers_are_named_alike_whatever_their_type():
    assert label_names(np.array([7.0, np.nan, 0.5]), 3) == ["7", None, "0.5"]
    assert choose_classes(["7"], [7, 8.0]).names == ("7", "8")


@pytest.mark.parametrize(
    ("labels", "given", "cause"),
    [
        (["a", "a"], None, "at least two"),
        (["cat", "dog"], ["Cat", "cat"], "letter case"),
        (["normal", "ill"], ["nromal", "sick"], "'nromal' for 'normal'"),
        (["train", "test"], None, "splits"),
        (["a", "b"], ["c", "d"], "among the classes"),
        (["a", "b" * 300], None, "too long"),
        ([str(i) for i in range(1001)], None, "limit"),
    ],
)
def test_bad_classes_are_refused(labels, given, cause):
    with pytest.raises(InputError, match=cause):
        choose_classes(labels, given)


def test_any_name_gives_one_visible_folder_that_reads_back():
    pieces = [".", "..", "/", "\\", "%", "2F", "%2e", " ", "con", "é", "<script>", "=1+1", "a", "@"]
    choose = random.Random(0)
    for _ in range(3000):
        name = "".join(choose.choices(pieces, k=choose.randint(1, 5)))
        folder = folder_of_class(name)
        assert not set(folder) & set("/\\<>")
        assert not folder.startswith(".")
        assert class_of_folder(folder) == name
    assert class_of_folder("a%20b") == "a%20b"
