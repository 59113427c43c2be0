"""NIfTI volumes as axial slices, through nibabel."""

import gzip
from collections.abc import Callable, Sequence
from typing import IO, Any

import nibabel
import numpy as np
from nibabel import orientations
from nibabel.arrayproxy import ArrayProxy
from numpy.lib import recfunctions
from PIL import Image

from vpntk_jax.data.formats.pictures import require_few_pixels
from vpntk_jax.data.formats.scans import Header, own_range, require_small_volume, windowed
from vpntk_jax.data.preparation import Preparation

# Slices go from the feet up, rows from front to back, and columns from the patient's right: each
# slice lies as an axial DICOM does.
_STANDARD = orientations.axcodes2ornt("SPL")


def read_header(file: IO[bytes], tags: Sequence[str]) -> Header:
    image = _image(file)
    _, (slices, height, width), _ = _geometry(image)
    require_small_volume(width, height, slices)
    return Header(slices=slices, volumes=int(np.prod(image.shape[3:])))


def read_slices(file: IO[bytes], preparation: Preparation) -> Callable[[int], Image.Image]:
    image = _image(file)
    turn, shape, (_, tall, wide) = _geometry(image)
    proxy = image.dataobj
    # The first volume, unscaled: as floats it would take four times the memory.
    stored = ArrayProxy(proxy.file_like, (image.shape[:3], proxy.dtype, proxy.offset), mmap=False)
    volume = orientations.apply_orientation(np.atleast_3d(stored), turn).reshape(shape)
    if volume.dtype.names:
        volume = recfunctions.structured_to_unstructured(volume)[..., :3]
    volume = np.abs(volume) if volume.dtype.kind == "c" else volume
    slope, intercept = float(proxy.slope), float(proxy.inter)
    if volume.dtype == np.uint8 and (slope, intercept) == (1, 0):
        shown = (preparation.window_range if volume.ndim == 3 else None) or (0, 255)
    elif declared := preparation.window_range or preparation.value_range:
        shown = declared
    else:  # The whole volume is one person's, so its slices may share a range.
        low, high = sorted(end * slope + intercept for end in own_range(volume))
        shown = low, high
    size = round(shape[2] * wide / min(tall, wide)), round(shape[1] * tall / min(tall, wide))
    require_few_pixels(*size)

    def read(index: int) -> Image.Image:
        picture = windowed(volume[index].astype(np.float64) * slope + intercept, shown)
        return picture.resize(size, Image.Resampling.BICUBIC)

    return read


def _image(file: IO[bytes]) -> Any:
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream: Any = gzip.GzipFile(fileobj=file) if compressed else file
    second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
    stream.seek(0)
    kind = nibabel.Nifti2Image if second else nibabel.Nifti1Image
    return kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)


def _geometry(image: Any) -> tuple[np.ndarray, list[int], list[float]]:
    """The turn to the standard orientation, and the shape and the voxel's sides after it."""
    turn = orientations.ornt_transform(orientations.io_orientation(image.affine), _STANDARD)
    shape, sides = (*image.shape, 1, 1)[:3], nibabel.affines.voxel_sizes(image.affine)
    # A single section is taken as it lies, whatever its plane.
    order = sorted(np.argsort(turn[:, 0]), key=lambda axis: shape[axis] > 1)
    return turn, [int(shape[axis]) for axis in order], [float(sides[axis]) for axis in order]
