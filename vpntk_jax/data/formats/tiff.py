"""TIFF files through tifffile, with OME's and ImageJ's stacks."""

import logging
import math
from typing import IO, Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from vpntk_jax.data.formats import levels
from vpntk_jax.data.formats.faults import CUT_SHORT, UnreadableImage, require_small_volume
from vpntk_jax.data.preparation import Pair, Preparation

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_SAMPLES = {PHOTOMETRIC.PALETTE: 1, PHOTOMETRIC.SEPARATED: 4}
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_MOST_STAINS = 8  # An array's last axis that is longer is the image's width.

# It logs each odd tag of each file, without the file's name.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class Tiff:
    """The first image of a file, with its channels. Opening it reads no pixels."""

    def __init__(self, stream: IO[bytes], preparation: Preparation):
        self._stream, self._preparation = stream, preparation
        # Some formats would bring in the files beside this one.
        self._file = tifffile.TiffFile(
            stream, name="image", _multifile=False, is_mmstack=False, is_ndtiff=False
        )
        if not self._file.pages:
            raise UnreadableImage(CUT_SHORT)
        whole = [series for series in self._file.series if not series.keyframe.is_reduced]
        series, *others = whole or self._file.series[:1]
        self._page: Any = series.keyframe
        axes = _channel_axes(series) if preparation.as_acquired else None
        self._stacked = axes is not None
        self._part: Any = series if self._stacked else self._page
        self._axes: str = axes or self._page.axes.replace("S", "C")
        sides = dict(zip(self._axes, self._part.shape, strict=True))
        self.size, self._channels = (sides.get("X", 1), sides.get("Y", 1)), sides.get("C", 1)
        planes = self._part.size // max(math.prod(self.size), 1)
        require_small_volume(*self.size, planes, self._page.bitspersample / 8)
        self._require_whole()
        self._has_more = bool(others) or series.size > math.prod(self.size) * self._channels
        self._by_pillow = not self._stacked and _needs_converting(self._page)
        self.orientation = 1 if self._by_pillow else self._page.tags.valueof("Orientation", 1)

    def picture(self) -> Image.Image:
        """Not yet turned by `orientation`."""
        picture = self._converted() if self._by_pillow else self._from_channels(self._values())
        return levels.remarked(
            picture, *["only the first of several pages is read"] * self._has_more
        )

    def _require_whole(self) -> None:
        if self._stacked and self._part.dataoffset is not None:
            ends = [self._part.dataoffset + self._part.nbytes]
        else:
            pages = list(self._part) if self._stacked else [self._page]
            if None in pages:  # tifffile would fill them with zeros.
                raise UnreadableImage(CUT_SHORT)
            # Some writers overstate the last strip of plain pixels.
            ends = [
                page.dataoffsets[0] + page.nbytes
                if page.is_contiguous
                else max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
                for page in pages
            ]
        if max(ends) > self._file.filehandle.size:
            raise UnreadableImage(CUT_SHORT)

    def _converted(self) -> Image.Image:
        picture = Image.open(self._stream, formats=["TIFF"])
        picture.load()  # Which also turns it.
        return picture

    def _values(self) -> np.ndarray:
        """Height × width × channel, at the first place of every other axis."""
        values = self._part.asarray(maxworkers=1).reshape(self._part.shape)
        values = values[tuple(slice(None) if axis in "YXC" else 0 for axis in self._axes)]
        kept = [axis for axis in self._axes if axis in "YXC"]
        values = np.moveaxis(values, kept.index("C"), -1) if "C" in kept else values
        values = values.reshape(*self.size[::-1], -1)
        return np.abs(values) if values.dtype.kind == "c" else values

    def _from_channels(self, values: np.ndarray) -> Image.Image:
        page, count = self._page, values.shape[-1]
        if page.photometric == PHOTOMETRIC.SEPARATED:
            inks = np.uint8(values >> max(page.bitspersample - 8, 0))
            return Image.frombytes("CMYK", self.size, inks.tobytes())
        if page.photometric == PHOTOMETRIC.PALETTE and count == 1:
            palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            return Image.fromarray(np.uint8(palette).take(values[..., 0], axis=0))
        colours = 3 if page.photometric == PHOTOMETRIC.RGB or count > 2 else 1
        extra = page.extrasamples[0] if page.extrasamples and not self._stacked else None
        has_alpha = count == colours + 1 and extra in (
            EXTRASAMPLE.ASSOCALPHA,
            EXTRASAMPLE.UNASSALPHA,
        )
        if count == 2 and not has_alpha:  # Two stains, as red and green.
            both = self._picture(values)
            picture = Image.merge("RGB", (*both.split(), Image.new("L", both.size)))
            picture.info = both.info
            return picture
        picture = self._picture(values[..., :colours])
        if count == colours:
            return picture
        if not has_alpha and (count > 4 or self._stacked or extra is not None):
            return levels.remarked(picture, f"only the first three of {count} channels are read")
        alpha = self._alpha(values[..., colours])
        if extra == EXTRASAMPLE.ASSOCALPHA:
            bands = *picture.convert("RGB").split(), Image.fromarray(alpha)
            return Image.merge("RGBa", bands).convert("RGBA")
        # A library that saves an array marks any fourth channel as alpha, unasked.
        unasked = extra is None or self._file.is_shaped or self._file.is_ome
        if count == 4 and (unasked or alpha.max() < 255):
            return levels.with_fourth(picture, alpha)
        return levels.with_alpha(picture, alpha)

    def _picture(self, values: np.ndarray) -> Image.Image:
        own, preparation = self._own_range(), self._preparation
        invert = self._page.photometric == PHOTOMETRIC.MINISWHITE
        if own and self._page.bitspersample <= 8:
            pixels = levels.to_levels(values, own)
            pixels = 255 - pixels if invert else pixels
            picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        else:
            picture = levels.deep_picture(values, own, preparation, invert)
            declared = preparation.value_range or preparation.window_range
            if own == (0, 65535) and values.shape[-1] == 3 and not (declared or invert):
                picture.paste(Image.fromarray(np.uint8(values >> 8)))  # As from a 16-bit PNG.
        return picture

    def _alpha(self, plane: np.ndarray) -> np.ndarray:
        """It may share the colours' range, as 12 bits in 16 do, or fill that of its type."""
        declared = self._preparation.value_range
        shares = declared and self._page.bitspersample > 8 and plane.max() == declared[1]
        return levels.to_levels(plane, (declared if shares else self._own_range()) or (0, 1))

    def _own_range(self) -> Pair | None:
        bits, kind = self._page.bitspersample, self._page.dtype.kind
        if kind not in "bui" or bits > 16:
            return None
        low = -(2 ** (bits - 1)) if kind == "i" else 0
        return low, low + 2**bits - 1


def _channel_axes(series: Any) -> str | None:
    """The axes of a series whose channels lie on several pages, with "C" for those; else None."""
    axes, shape = series.axes, series.shape
    if series.keyframe.samplesperpixel > 1:
        return None
    if "C" in axes and "Y" in axes and "X" in axes:
        return axes
    # A height × width × channel array that was saved as it is gets a page for each row.
    if axes == "QYX" and shape[2] <= _MOST_STAINS < min(shape[:2]):
        return "YXC"
    return None


def _needs_converting(page: Any) -> bool:
    """Pillow makes RGB of YCbCr and Lab, and stored models know its way of decoding a JPEG."""
    if page.compression in _JPEGS:
        return page.bitspersample <= 8 and not (
            page.parent.is_bigtiff and page.parent.byteorder == ">"
        )
    return page.photometric not in _PLAIN and _SAMPLES.get(page.photometric) != page.samplesperpixel
