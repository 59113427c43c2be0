import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.data.checks.spending import before_spending
from vpntk_jax.data.labels.classes import typed_classes
from vpntk_jax.data.sources.features import open_source


def check(counts, classes, **reading):
    labels = np.array(list(counts), object).repeat(list(counts.values()))
    source = open_source((np.zeros((len(labels), 2)), labels), **reading)
    chosen = typed_classes(source, classes)
    before_spending(source, chosen, None)
    return chosen.indices(source.labels)


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("reading", [{}, {"skip_unlisted": True}, {"multi_label": True}])
def test_a_slip_in_the_classes_stops_however_few_it_loses(count, reading):
    with pytest.raises(InputError, match=r"'pnuemonia'.*--classes=normal,PNEUMONIA"):
        check({"NORMAL": 100, "PNEUMONIA": count}, "normal,pnuemonia", **reading)


def test_a_subset_of_the_classes_needs_a_flag():
    counts = {"grade 1": 10, "grade 2": 10, "grade 4": 10}
    with pytest.raises(InputError, match=r"10 of 30 .*'grade 4'.*--skip_unlisted"):
        check(counts, "grade 1,grade 2")
    assert (check(counts, "grade 1,grade 2,grade 3", skip_unlisted=True) < 0).sum() == 10


def test_a_class_may_be_absent_and_a_few_labels_stray(caplog):
    assert (check({"cat": 50, "dog": 48, "dogg": 2}, "cat,dog,fox") < 0).sum() == 2
    assert "'dogg' (2, close to 'dog')" in caplog.text and "noise: fox" in caplog.text


@pytest.mark.parametrize("reading", [{}, {"multi_label": True}])
def test_a_rare_class_is_not_lost_to_another_word_or_spelling(reading):
    common = {"nevus": 500, "keratosis": 500}
    with pytest.raises(InputError, match=r"no example has the label 'melanoma'.*'MEL'"):
        check(common | {"MEL": 9}, "nevus,keratosis,melanoma", **reading)
    with pytest.raises(InputError, match=r"5 examples .* 'melanoma', and 4 more have 'melanom'"):
        check(common | {"melanoma": 5, "melanom": 4}, "nevus,keratosis,melanoma", **reading)
    found = check(common | {"MEL": 9}, "nevus,keratosis,melanoma", skip_unlisted=True, **reading)
    assert len(found) == 1009


def test_skipping_never_leaves_one_class():
    with pytest.raises(InputError, match=r"'kitten'.*'cat'"):
        check({"cat": 50, "dog": 50}, "kitten,dog", skip_unlisted=True)


def test_small_losses_add_up():
    with pytest.raises(InputError, match="4 examples in all"):
        check({"cat": 50, "dog": 46, "fox": 2, None: 2}, "cat,dog")


def test_blank_labels_are_never_on_purpose():
    with pytest.raises(InputError, match="merged cells"):
        check({"cat": 5, "dog": 5, None: 5}, "cat,dog", skip_unlisted=True)


@pytest.mark.parametrize(
    ("odd", "cause"), [("a;b", "--label_separator"), ("", "blank"), ("#N/A", "no label")]
)
def test_findings_that_would_be_misread_as_absent(odd, cause):
    counts = {"a": 5, "b|c": 5, "No Finding": 5}
    assert check(counts, "a,b", multi_label=True).sum() == 10
    with pytest.raises(InputError, match=cause):
        check(counts | {odd: 5}, "a,b", multi_label=True)
