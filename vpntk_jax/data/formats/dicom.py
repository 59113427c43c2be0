"""DICOM files, through pydicom. Of a file, only its pixels and the tags asked for get past here."""

import functools
import gzip
import io
import os
from collections.abc import Callable, Sequence
from typing import IO, Any

import pydicom
from PIL import Image
from pydicom import encaps, pixels, uid

from vpntk_jax.data.formats import dicom_geometry, dicom_levels, dicom_tags
from vpntk_jax.data.formats.dicom_tags import identifies, keyword_of
from vpntk_jax.data.formats.faults import (
    CUT_SHORT,
    MAX_BYTES,
    PastLimit,
    UnreadableImage,
    read_at_most,
    require_small_volume,
)
from vpntk_jax.data.formats.scans import Header
from vpntk_jax.data.preparation import Preparation

__all__ = ["identifies", "keyword_of", "read_header", "read_slices"]

_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_PLAIN_SYNTAXES = (None, *_SYNTAXES.values())
_BY_FRAME = (
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    *uid.RLETransferSyntaxes,
)
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_header(file: IO[bytes], tags: Sequence[str], preparation: Preparation) -> Header:
    stream = _unpacked(file)
    data = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    if left_out := dicom_tags.what_else(data):
        return Header(left_out=left_out)
    if "Rows" not in data:
        raise UnreadableImage("not a DICOM image, or cut short")
    frames = int(data.get("NumberOfFrames") or 1)
    each = data.BitsAllocated / 8 * (data.get("SamplesPerPixel") or 1)
    require_small_volume(data.Columns, data.Rows, frames, each)
    plain = stream is file and data.file_meta.get("TransferSyntaxUID") in _PLAIN_SYNTAXES
    if plain and file.seek(0, os.SEEK_END) < pixels.utils.get_expected_length(data):
        raise UnreadableImage(CUT_SHORT)
    return Header(
        slices=frames if frames > 1 else None,
        tags={tag: dicom_tags.cell(data, word) for tag in tags if (word := keyword_of(tag))},
        patient=dicom_tags.patient(data),
        identity=dicom_tags.identity(data),
    )


def read_slices(file: IO[bytes], preparation: Preparation) -> Callable[[int], Image.Image]:
    if (stream := _unpacked(file)) is not file:
        if len(content := read_at_most(stream, MAX_BYTES + 1)) > MAX_BYTES:
            raise PastLimit(MAX_BYTES, "bytes of pixels")
        stream = io.BytesIO(content)
    data = pydicom.dcmread(stream, force=True)
    if not (stored := next((data.get(tag) for tag in _PIXEL_TAGS if tag in data), None)):
        raise UnreadableImage(CUT_SHORT)
    if not data.file_meta.get("TransferSyntaxUID"):
        data.file_meta.TransferSyntaxUID = _SYNTAXES[data.original_encoding]  # type: ignore[index]
    plain = data.file_meta.TransferSyntaxUID in _PLAIN_SYNTAXES
    if plain and len(stored) < pixels.utils.get_expected_length(data):
        raise UnreadableImage(CUT_SHORT)
    # Each compressed frame has a fragment or more, after the table of their offsets.
    frames = int(data.get("NumberOfFrames") or 1)
    if (
        data.file_meta.TransferSyntaxUID in _BY_FRAME
        and encaps.parse_fragments(stored)[0] <= frames
    ):
        raise UnreadableImage(CUT_SHORT)
    return functools.partial(_frame, data, preparation)


def _unpacked(file: IO[bytes]) -> Any:
    compressed = file.read(3) == b"\x1f\x8b\x08"
    file.seek(0)
    return gzip.GzipFile(fileobj=file) if compressed else file


def _frame(data: Any, preparation: Preparation, index: int) -> Image.Image:
    stored = pixels.pixel_array(data, index=index)  # Colour comes as RGB, and unused bits masked.
    picture = dicom_levels.shown(stored, data, index, preparation)
    return dicom_geometry.as_viewed(picture, data, index, preparation)
