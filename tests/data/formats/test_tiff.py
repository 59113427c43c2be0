import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from vpntk_jax.data.formats.pictures import open_picture
from vpntk_jax.data.preparation import Preparation

STAINS = np.random.default_rng(0).integers(256, size=(20, 36, 5), dtype=np.uint8)
GREY, COLOUR = STAINS[..., 0], STAINS[..., :3]
PLANES = np.moveaxis(STAINS, -1, 0)
RED_AND_GREEN = COLOUR * np.uint8([1, 1, 0])


@pytest.fixture
def write(tmp_path):
    def write(values, name="a.tif", **options):
        tifffile.imwrite(tmp_path / name, values, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">"},
        {"byteorder": ">", "compression": "zlib", "bigtiff": True},
        {"compression": "lzw", "predictor": True, "tile": (16, 16)},
    ],
)
def test_every_type_layout_and_compression(seen, write, kind, options):
    sizes = {"1": (1, 128), "2": (257, 32768)}
    scale, middle = sizes.get(kind[1], (1, 0)) if kind[0] != "f" else (1, 0)
    values = (COLOUR.astype(int) * scale - middle * (kind[0] == "i")).astype(kind)
    flags = {} if middle else {"value_range": (0, 255)}
    write(values[..., 0], "a.tif", **options)
    write(values, "b.tif", photometric="rgb", **options)
    planar = {"photometric": "rgb", "planarconfig": "separate"}
    path = write(np.moveaxis(values, -1, 0), "c.tif", **planar, **options)
    for found, expected in zip(seen(path.parent, **flags), (GREY, COLOUR, COLOUR), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "I;16"])
def test_every_orientation(seen, tmp_path, mode, orientation):
    (exif := Image.Exif())[274] = orientation
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(GREY).convert(mode)).save(
        tmp_path / "a.tif", exif=exif
    )
    Image.fromarray(GREY).save(twin := io.BytesIO(), "png", exif=exif)
    found = np.atleast_3d(seen(tmp_path)[0])[..., 0]
    np.testing.assert_array_equal(found, ImageOps.exif_transpose(Image.open(twin)))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[(mode, "tiff_lzw") for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")],
        ("1", "group4"),
        ("RGB", "packbits"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
    ],
)
def test_an_ordinary_file_has_the_pixels_that_pillow_gives(mode, compression):
    picture = Image.fromarray(STAINS[..., :4]) if "A" in mode else Image.fromarray(COLOUR)
    picture.convert(mode).save(file := io.BytesIO(), "tiff", compression=compression)
    white = Image.new("RGBA", picture.size, "white")
    expected = Image.alpha_composite(white, Image.open(file).convert("RGBA")).convert("RGB")
    np.testing.assert_array_equal(open_picture(file).convert("RGB"), expected)


def test_deep_palettes_inks_and_alpha(seen, write):
    big = {"bigtiff": True, "byteorder": ">"}
    palette = np.pad(COLOUR.reshape(-1, 3).T * np.uint16(257), [(0, 0), (0, 2**16 - GREY.size)])
    write(np.arange(GREY.size, dtype="u2").reshape(GREY.shape), "a.tif", colormap=palette, **big)
    inks = np.stack([*(255 - PLANES[:3]), 0 * GREY]) * np.uint16(257)
    write(inks, "b.tif", photometric="separated", planarconfig="separate", **big)
    path = write(np.dstack([COLOUR, GREY | 255]) * np.uint16(16), "c.tif")
    np.testing.assert_array_equal(seen(path.parent, value_range=(0, 4080)), [COLOUR] * 3)


def test_sixteen_bit_colour_keeps_its_high_bytes_and_twelve_bits_are_noticed(seen, said, write):
    values = COLOUR.astype(np.uint16) * 256 + 255 - COLOUR
    np.testing.assert_array_equal(seen(write(values)), [COLOUR])
    assert "--value_range=0,4095" in said(write(values >> 4))
    np.testing.assert_allclose(seen(write(values[..., 0] >> 4, bitspersample=12)), [GREY], atol=1)


@pytest.mark.parametrize("flavour", ["ome", "imagej"])
def test_a_stacks_channels_become_colours(seen, said, write, flavour):
    def stack(values, axes):
        return write(values, metadata={"axes": axes}, photometric="minisblack", **{flavour: True})

    np.testing.assert_array_equal(seen(path := stack(PLANES[:3], "CYX")), [COLOUR])
    assert not said(path)
    np.testing.assert_array_equal(seen(path, preparation=Preparation()), [GREY])  # An old model.
    np.testing.assert_array_equal(seen(stack(PLANES[:2], "CYX")), [RED_AND_GREEN])
    np.testing.assert_array_equal(seen(stack(np.stack([PLANES[:4], PLANES[1:]]), "ZCYX")), [COLOUR])
    assert "first three of 4 channels" in said(path) and "first of several pages" in said(path)
    np.testing.assert_array_equal(seen(stack(PLANES, "ZYX")), [GREY])
    assert said(path) == "In a.tif, only the first of several pages is read"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("values", "options"),
    [
        (STAINS, {}),
        (STAINS[..., :4], {}),
        (PLANES[:4], {"photometric": "rgb", "planarconfig": "separate"}),
        (STAINS[..., :4], {"extrasamples": ["unspecified"], "metadata": None}),
        (STAINS, {"photometric": "minisblack", "planarconfig": "contig"}),
    ],
)
def test_a_further_stain_is_no_alpha(seen, said, write, values, options):
    np.testing.assert_array_equal(seen(path := write(values, **options)), [COLOUR])
    assert "a.tif" in said(path) and "first three" in said(path)


def test_a_true_alpha_is_put_on_white(seen, said, write):
    alpha = np.uint8(255) * (GREY > 99)[..., None]
    expected = np.where(alpha, COLOUR, 255)
    write(np.dstack([COLOUR & alpha, alpha]), "a.tif", extrasamples=["assocalpha"])
    write(np.dstack([COLOUR, alpha]) * np.uint16(257), "b.tif")
    path = write(np.dstack([COLOUR, alpha]), "c.tif")
    np.testing.assert_array_equal(seen(path.parent), [expected] * 3)
    np.testing.assert_array_equal(seen((np.dstack([COLOUR, alpha])[None], None)), [expected])
    assert not said(path.parent)


def test_a_stain_that_pillow_saved_as_alpha(seen, said, tmp_path):
    picture = Image.fromarray(np.dstack([COLOUR, GREY // 5]))
    for name in ("a.tif", "a.png"):
        picture.save(tmp_path / name)
        assert f"In {name}, the" in said(tmp_path / name)
    np.testing.assert_array_equal(seen(tmp_path / "a.tif"), [COLOUR])


def test_an_arrays_fourth_stain_is_no_alpha(seen, said):
    np.testing.assert_array_equal(seen((PLANES[None, :4], None)), [COLOUR])
    assert "fourth channel" in said((PLANES[None, :4], None))


@pytest.mark.parametrize("order", [1, -1])
def test_a_thumbnail_is_no_page(seen, said, tmp_path, order):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for step in (1, 2)[::order]:
            file.write(GREY[::step, ::step], subfiletype=step - 1, metadata=None)
    np.testing.assert_array_equal(seen(tmp_path), [GREY])
    assert not said(tmp_path)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True}])
def test_a_file_that_is_cut_short_says_so(said, write, options):
    path = write(PLANES[:2] if "imagej" in options else GREY, **options)
    path.write_bytes(path.read_bytes()[:700])
    assert "a.tif (it is cut short" in said(path)


def test_a_file_past_the_limit_or_of_no_known_range_says_so(said, write):
    path = write(GREY / 255)
    assert "float64 pixels have no known range" in said(path)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[name].overwrite(50_000)
    assert "limit of 64,000,000 pixels" in said(path)
