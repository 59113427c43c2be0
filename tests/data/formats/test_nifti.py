import gzip
import pathlib
import tracemalloc

import nibabel
import numpy as np
import pytest
from nibabel import orientations

from vpntk_jax import InputError
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.sources.opening import open_images

SAMPLES = pathlib.Path(nibabel.__file__).parent / "tests" / "data"
# Its axes run to the patient's right, front and head.
VOLUME = np.random.default_rng(0).integers(256, size=(6, 5, 4)).astype(np.int16)
VOLUME[0, 0, 0], VOLUME[1, 0, 0] = 0, 255
SLICES = VOLUME[::-1, ::-1].T


def write(path, values=VOLUME, axes="RAS", sides=(1, 1, 1), kind=nibabel.Nifti1Image):
    turn = orientations.ornt_transform(*map(orientations.axcodes2ornt, ("RAS", axes)))
    path.parent.mkdir(exist_ok=True)
    nibabel.save(kind(values, np.diag([*sides, 1.0])).as_reoriented(turn), path)
    return path


@pytest.mark.parametrize("axes", ["RAS", "LPS", "LAI", "PSR", "ILA"])
def test_slices_are_axial_however_the_volume_is_stored(seen, tmp_path, axes):
    np.testing.assert_array_equal(seen(write(tmp_path / "a.nii.gz", axes=axes)), SLICES)


def test_scaling_windows_and_nan(seen, tmp_path):
    image = nibabel.Nifti2Image(VOLUME * 2, np.eye(4))
    image.header.set_slope_inter(0.5, -1000)
    nibabel.save(image, tmp_path / "a.nii")
    np.testing.assert_array_equal(seen(tmp_path / "a.nii", window="-872,256"), SLICES)
    masked = np.where(VOLUME == 7, np.nan, VOLUME / 9)
    expected = np.where(SLICES == 7, 0, SLICES)
    np.testing.assert_array_equal(seen(write(tmp_path / "b.nii", masked)), expected)


def test_shapes_follow_the_voxels_and_a_single_section_stays_whole(seen, tmp_path):
    assert np.shape(seen(write(tmp_path / "a.nii", sides=(3, 1, 9)))) == (4, 5, 18)
    assert np.shape(seen(write(tmp_path / "b.nii", VOLUME[:1]))) == (1, 4, 5)
    nibabel.save(nibabel.Nifti1Image(VOLUME[..., 0], np.eye(4)), tmp_path / "c.nii")
    np.testing.assert_array_equal(seen(tmp_path / "c.nii"), SLICES[:1])


@pytest.mark.parametrize("name", ["anatomical.nii", "example4d.nii.gz", "example_nifti2.nii.gz"])
def test_nibabels_own_samples(seen, name):
    values = nibabel.as_closest_canonical(nibabel.load(SAMPLES / name)).get_fdata()
    values = values.reshape(*values.shape[:3], -1)[::-1, ::-1, :, 0].T
    expected = (values - values.min()) / np.ptp(values) * 255
    np.testing.assert_allclose(seen(SAMPLES / name), expected, atol=0.51)


def test_no_pattern_can_split_a_file_into_persons(checked, tmp_path):
    write(tmp_path / "ill/p1.nii.gz")
    write(tmp_path / "well/p2.nii", 255 - VOLUME)
    assert checked(tmp_path).persons == ["ill/p1.nii.gz"] * 4 + ["well/p2.nii"] * 4
    assert checked(tmp_path, person_pattern=r"(\d+)\D*$").persons == list("11112222")
    (tmp_path / "t.csv").write_text("file,label\np1,a\np2,b\n")
    assert checked(tmp_path, labels=tmp_path / "t.csv").labels.tolist() == [0] * 4 + [1] * 4


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match=r"limit of .* voxels"):
        open_images(tmp_path)


def test_a_volume_that_is_cut_short_is_unreadable(tmp_path):
    path = write(tmp_path / "a.nii")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="no readable images"):
        open_images(path).check()


@pytest.mark.parametrize("axes", ["RAS", "PIL", "ILA"])
def test_slices_lie_in_the_plane_that_was_acquired(seen, tmp_path, axes):
    sagittal, coronal = VOLUME[::-1, ::-1, ::-1].swapaxes(1, 2), VOLUME[::-1, ::-1, ::-1]
    np.testing.assert_array_equal(
        seen(write(tmp_path / "a.nii", VOLUME, axes, (4, 1, 1))), sagittal
    )
    path = write(tmp_path / "b.nii", VOLUME, axes, (1, 4, 1))
    np.testing.assert_array_equal(seen(path), coronal.transpose(1, 2, 0))
    assert np.shape(seen(path, preparation=Preparation())) == (4, 20, 6)  # For an old model.
    image = nibabel.load(write(tmp_path / "c.nii", VOLUME, axes), mmap=False)
    image.header.set_dim_info(slice=image.shape.index(6))
    nibabel.save(image, tmp_path / "d.nii")
    np.testing.assert_array_equal(seen(tmp_path / "d.nii"), sagittal)


@pytest.mark.parametrize(
    ("sides", "slices"),
    [((1.2, 1, 1), 6), ((0.6, 1, 1), 6), ((1, 1.2, 1), 5), ((1.01, 1, 1), 4), ((1.1, 1.2, 1), 4)],
)
def test_thin_slices_are_known_by_their_square_pixels(seen, tmp_path, sides, slices):
    assert len(seen(write(tmp_path / "a.nii", VOLUME, "PIL", sides))) == slices


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_an_unknown_orientation_is_a_stop(seen, tmp_path, kind):
    nibabel.save(kind(VOLUME, None), tmp_path / "a.nii")
    with pytest.raises(InputError, match=r"orientation of a.nii is unknown.*--ignore_checks"):
        open_images(tmp_path).check()
    np.testing.assert_array_equal(seen(tmp_path), VOLUME.T)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_header_that_promises_a_gigabyte_takes_no_memory(said, tmp_path, name):
    header = nibabel.Nifti1Image(VOLUME, np.eye(4)).header
    header.set_data_shape((1000, 1000, 500))
    pack = gzip.compress if name.endswith("gz") else bytes
    (tmp_path / name).write_bytes(pack(header.binaryblock + bytes(999)))
    tracemalloc.start()
    found, (_, peak) = said(tmp_path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "cut short" in found and peak < 2**26
    header.set_data_dtype(np.float64)
    (tmp_path / name).write_bytes(pack(header.binaryblock + bytes(999)))
    with pytest.raises(InputError, match=r"limit of .* bytes"):
        open_images(tmp_path)
