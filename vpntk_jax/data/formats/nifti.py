"""NIfTI volumes as slices, through nibabel."""

import gzip
import math
import os
from collections.abc import Callable, Sequence
from typing import IO, Any, NamedTuple

import nibabel
import numpy as np
from nibabel import orientations
from numpy.lib import recfunctions
from PIL import Image

from vpntk_jax.data.formats.faults import (
    CUT_SHORT,
    UnreadableImage,
    read_at_most,
    require_small_volume,
)
from vpntk_jax.data.formats.scans import Header, own_range, windowed, with_square_pixels
from vpntk_jax.data.preparation import Preparation

# Where slices, rows and columns run in a sagittal, a coronal and an axial volume: each slice lies
# as a DICOM file's does.
_VIEWS = ("LIP", "PIL", "SPL")
_AXIAL = 2
_THICK = 1.5  # Voxels that are this much longer one way were acquired as slices.
_EVEN = 1.03  # Sides that differ by less are meant to be equal.
_MASK_INTENTS = ("label", "neuroname")


class _Geometry(NamedTuple):
    turn: np.ndarray
    shape: list[int]  # After the turn, like `sides`.
    sides: list[float]


def read_header(file: IO[bytes], tags: Sequence[str], preparation: Preparation) -> Header:
    image, stream = _image(file)
    if image.header.get_intent()[0] in _MASK_INTENTS:
        return Header(left_out="masks")
    slices, height, width = _geometry(image, preparation).shape
    require_small_volume(width, height, slices, image.dataobj.dtype.itemsize)
    if stream is file and file.seek(0, os.SEEK_END) < image.dataobj.offset + _bytes(image):
        raise UnreadableImage(CUT_SHORT)
    return Header(slices, volumes=math.prod(image.shape[3:]), oriented=_is_oriented(image))


def read_slices(file: IO[bytes], preparation: Preparation) -> Callable[[int], Image.Image]:
    image, stream = _image(file)
    turn, shape, (_, tall, wide) = _geometry(image, preparation)
    proxy = image.dataobj
    # The first volume, unscaled: as floats it would take four times the memory.
    stream.seek(proxy.offset)
    if len(content := read_at_most(stream, _bytes(image))) < _bytes(image):
        raise UnreadableImage(CUT_SHORT)
    stored = np.frombuffer(content, proxy.dtype).reshape((*image.shape, 1, 1)[:3], order="F")
    volume = orientations.apply_orientation(stored, turn).reshape(shape)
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

    def read(index: int) -> Image.Image:
        picture = windowed(volume[index].astype(np.float64) * slope + intercept, shown)
        return with_square_pixels(picture, tall, wide)

    return read


def _image(file: IO[bytes]) -> tuple[Any, IO[bytes]]:
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream: Any = gzip.GzipFile(fileobj=file) if compressed else file
    second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
    stream.seek(0)
    kind = nibabel.Nifti2Image if second else nibabel.Nifti1Image
    return kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False), stream


def _bytes(image: Any) -> int:
    return math.prod(map(int, image.shape[:3])) * image.dataobj.dtype.itemsize


def _is_oriented(image: Any) -> bool:
    stated = image.header["qform_code"] or image.header["sform_code"]
    axes = image.affine[:3, :3]
    return bool(stated and np.isfinite(axes).all() and np.linalg.matrix_rank(axes) == 3)


def _geometry(image: Any, preparation: Preparation) -> _Geometry:
    shape, affine, plane = (*image.shape, 1, 1)[:3], image.affine, _AXIAL
    if preparation.as_acquired and not _is_oriented(image):  # As stored, which ITK shows too.
        affine = np.diag([*np.abs((*image.header.get_zooms(), 1, 1)[:3]) * (-1, -1, 1), 1])
    axes, sides = orientations.io_orientation(affine), nibabel.affines.voxel_sizes(affine)
    if preparation.as_acquired and (axis := _acquired_axis(image, shape, sides)) is not None:
        plane = int(axes[axis, 0])
    turn = orientations.ornt_transform(axes, orientations.axcodes2ornt(_VIEWS[plane]))
    # A single section is taken as it lies, whatever its plane.
    order = sorted(np.argsort(turn[:, 0]), key=lambda axis: shape[axis] > 1)
    return _Geometry(turn, [int(shape[at]) for at in order], [float(sides[at]) for at in order])


def _acquired_axis(image: Any, shape: Sequence[int], sides: np.ndarray) -> int | None:
    """None for cubic voxels, unless the header names the axis of the slices."""
    if shape.count(1) == 1:
        return shape.index(1)
    shortest, middle, longest = map(int, np.argsort(sides))
    if sides[longest] >= _THICK * sides[middle]:
        return longest
    if (named := image.header.get_dim_info()[2]) is not None:
        return named
    # A scanner's pixels are square, so the odd side is the step from slice to slice.
    even = [sides[b] <= _EVEN * sides[a] for a, b in ((shortest, middle), (middle, longest))]
    return None if even[0] == even[1] else longest if even[0] else shortest
