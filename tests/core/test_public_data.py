import numpy as np
import pytest

from vpntk_jax import Dataset, InputError, PublicData, pretrain_generator


def test_a_part_keeps_pixels_labels_and_persons_together(photos, stripes):
    data = PublicData(photos, person_pattern=r"secret(\d+)")
    part = data.take([140, 3, 77]).take([True, False, True])
    assert data.classes == ("across", "down") and len(data) == 150
    assert part.labels.tolist() == [1, 1] and part.persons.astype(int).tolist() == [140, 77]
    np.testing.assert_array_equal(part.pixels(16), stripes[0][[140, 77]])
    assert [len(data.sample(count)) for count in (9, 1000)] == [9, 150]


def test_other_classes_are_left_out(clusters):
    data = PublicData(clusters, classes=["cat", "ant"])
    assert data.labels[:2].tolist() == [1, 0]
    np.testing.assert_array_equal(data.features(), clusters[0][clusters[1] != "bee"])


def test_an_unreadable_file_is_refused_or_left_out(stripes, write_folder, tmp_path):
    write_folder(tmp_path, *(part[::3] for part in stripes))
    (tmp_path / "across" / "secret000.png").write_bytes(b"no picture")
    with pytest.raises(InputError, match="secret000"):
        PublicData(tmp_path).pixels(16)
    data = PublicData(tmp_path, skip_unreadable=True)
    assert len(data) == 49
    np.testing.assert_array_equal(data.pixels(16), stripes[0][3::3])


def test_images_and_features_are_not_taken_for_each_other(stripes, clusters):
    with pytest.raises(InputError, match="need a backbone"):
        PublicData(stripes).features()
    with pytest.raises(InputError, match="needs images"):
        PublicData(clusters).pixels(32)


def test_a_sensitive_dataset_is_refused(stripes, tmp_path):
    data = Dataset(*stripes, classes=["across", "down"])
    with pytest.raises(InputError, match="data must be"):
        PublicData(data)
    with pytest.raises(InputError, match="protects nothing"):
        pretrain_generator(data, out=tmp_path)
