import dataclasses

import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import Accountant, Dataset, InputError, open_dataset

CLASSES = ["down", "across"]


def test_indices_and_names_are_the_same_labels(stripes):
    named = Dataset(*stripes, classes=CLASSES)
    numbered = Dataset(stripes[0], (stripes[1] == "across").astype(int), classes=CLASSES)
    assert named.classes == numbered.classes == ("down", "across")
    assert (
        named.examples.labels.tolist() == numbered.examples.labels.tolist() == [1] * 75 + [0] * 75
    )
    with pytest.raises(InputError, match="no index"):
        Dataset(stripes[0], np.arange(150) % 3, classes=CLASSES)


def test_labelled_arrays_need_their_classes_typed(stripes):
    with pytest.raises(InputError, match="classes"):
        Dataset(*stripes)


def test_persons_share_a_weight_and_set_the_unit(stripes):
    data = Dataset(*stripes, classes=CLASSES, persons=np.arange(150) // 3)
    assert data.unit == "person"
    assert data.examples.rows().weights == pytest.approx(np.full(150, 1 / 3))
    with pytest.raises(InputError, match="one for each"):
        Dataset(*stripes, classes=CLASSES, persons=[1, 2])


def test_exact_copies_are_one_unit_whatever_their_format(stripes, write_folder, tmp_path):
    images, labels = stripes[0][70:80], stripes[1][70:80]
    write_folder(tmp_path, images, labels)
    Image.fromarray(images[0]).save(tmp_path / "across/twin.bmp")
    Image.fromarray(images[0]).save(tmp_path / "down/triplet.tif")
    near = images[0].copy()
    near[0, 0, 0] ^= 1
    Image.fromarray(near).save(tmp_path / "across/near.png")
    examples = open_dataset(tmp_path, classes=CLASSES, ignore_checks=True).examples
    weights = dict(zip(examples.source.names, examples.rows().weights, strict=True))
    assert {name: weight for name, weight in weights.items() if weight != 1} == pytest.approx(
        dict.fromkeys(["across/secret000.png", "across/twin.bmp", "down/triplet.tif"], 1 / 3)
    )


def test_copies_are_never_merged_across_persons(stripes):
    rows = [0, 0, 0, 1, 100]
    data = Dataset(stripes[0][rows], stripes[1][rows], classes=CLASSES, persons=list("abbbc"))
    assert data.examples.rows().weights.tolist() == [1, 0.25, 0.25, 0.5, 1]


def test_a_size_that_content_has_chosen_is_not_public(stripes):
    examples = Dataset(*stripes, classes=CLASSES).examples
    assert examples.size == 150
    sifted = dataclasses.replace(examples, source=dataclasses.replace(examples.source, sifted=True))
    with pytest.raises(InputError, match="add_remove"):
        _ = sifted.size


def test_a_spent_accountant_refuses_more_and_a_failed_job_spends_nothing(stripes, tmp_path):
    ledger, data = tmp_path / "ledger.json", Dataset(*stripes, classes=CLASSES)
    vpntk_jax.budget(ledger=ledger, total_epsilon=1)
    accountant = Accountant(epsilon=1, ledger=ledger)
    with pytest.raises(ZeroDivisionError), accountant.spending(data, "release"):
        raise ZeroDivisionError
    assert not accountant.spent
    with accountant.spending(data, "release"):
        pass
    assert accountant.spent
    assert [spend["out"] for spend in vpntk_jax.budget(ledger=ledger)["spends"]] == ["memory"]
    for another, cause in (
        (accountant, "is spent"),
        (Accountant(epsilon=1, ledger=ledger), "overspend"),
    ):
        with pytest.raises(InputError, match=cause), another.spending(data, "release"):
            pytest.fail("the job ran")


def test_weak_protection_is_said_before_the_work(stripes, caplog):
    with Accountant(epsilon=100).spending(Dataset(*stripes, classes=CLASSES), "release"):
        assert "Weak protection" in caplog.text
