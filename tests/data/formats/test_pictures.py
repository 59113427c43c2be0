import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from vpntk_jax import InputError
from vpntk_jax.data.formats.pictures import open_picture, square_pixels
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.sources.opening import open_images

GREY = np.random.default_rng(0).integers(256, size=(12, 20), dtype=np.uint8)
TWELVE = np.rint(GREY * (4095 / 255)).astype(np.uint16)


def tiff(values, photometric=1):
    """Pillow writes neither signed nor WhiteIsZero files of 16 bits."""
    order, (height, width) = ">" if values.dtype.byteorder == ">" else "<", values.shape
    tags = {256: width, 257: height, 258: 16, 259: 1, 262: photometric, 273: 122, 278: height}
    tags |= {279: values.nbytes, 339: 1 + (values.dtype.kind == "i")}
    start = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items()]
    return start + b"".join(entries) + bytes(4) + values.tobytes()


def png(width, height, depth, colour, rows):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    packer = zlib.compressobj(1)
    body = b"".join(packer.compress(b"\0" + row) for row in rows) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", body) + chunk(b"IEND", b"")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_bits_need_their_range_and_then_equal_the_twin(seen, checked, tmp_path, suffix):
    for label in "ab":
        (tmp_path / label).mkdir()
        Image.fromarray(TWELVE).save(tmp_path / label / f"1.{suffix}")
    np.testing.assert_array_equal(seen(tmp_path, value_range=(0, 4095)), [GREY] * 2)
    assert checked(tmp_path, value_range=(0, 4095)).size == 2
    with pytest.raises(InputError, match=r"--value_range=0,4095.*--ignore_checks"):
        checked(tmp_path)
    assert checked(tmp_path, ignore_checks=True).size == 2
    open_images(tmp_path, preparation=Preparation()).check()  # An old model took them dark.


def test_twelve_bits_in_an_array_stop_too(checked):
    with pytest.raises(InputError, match="--value_range=0,4095"):
        checked((np.stack([TWELVE] * 2), [0, 1]))


def test_twelve_bits_of_colour_keep_their_low_bytes(seen, tmp_path):
    colours = np.dstack([TWELVE, 4095 - TWELVE, TWELVE]).astype(">u2")
    (tmp_path / "a.png").write_bytes(png(20, 12, 16, 2, [row.tobytes() for row in colours]))
    expected = np.dstack([GREY, 255 - GREY, GREY])
    np.testing.assert_array_equal(seen(tmp_path, value_range=(0, 4095))[0], expected)


@pytest.mark.parametrize("order", "<>")
def test_signed_and_white_is_zero_tiffs(seen, tmp_path, order):
    full = GREY.astype(int) * 257
    (tmp_path / "a.tif").write_bytes(tiff((full - 32768).astype(f"{order}i2")))
    (tmp_path / "b.tif").write_bytes(tiff((65535 - full).astype(f"{order}u2"), photometric=0))
    np.testing.assert_array_equal(seen(tmp_path), [GREY] * 2)
    (tmp_path / "c.tif").write_bytes(tiff((GREY.astype(int) - 1000).astype(f"{order}i2")))
    for options in ({"value_range": (-1000, -745)}, {"window": (-872, 256)}):
        np.testing.assert_array_equal(seen(tmp_path / "c.tif", **options), [GREY])


def test_a_float_tiff_needs_its_range(seen, tmp_path):
    Image.fromarray(GREY / np.float32(255)).save(tmp_path / "a.tif")
    np.testing.assert_array_equal(seen(tmp_path, value_range=(0, 1)), [GREY])
    with pytest.raises(InputError, match="--value_range"):
        seen(tmp_path)


@pytest.mark.parametrize(
    "resolution", [struct.pack("<HHI4s", 282, 2, 3, b"72"), struct.pack("<HHII", 282, 10, 1, 38)]
)
def test_an_odd_tag_does_not_keep_a_jpeg_from_turning(resolution):
    tags = struct.pack("<IH", 8, 2) + struct.pack("<HHII", 274, 3, 1, 6) + resolution
    exif = b"Exif\0\0II*\0" + tags + struct.pack("<Iii", 0, -1, 0)
    turned, plain = io.BytesIO(), io.BytesIO()
    Image.fromarray(GREY).save(turned, "jpeg", exif=exif)
    Image.fromarray(GREY).save(plain, "jpeg")
    np.testing.assert_array_equal(open_picture(turned), np.rot90(Image.open(plain), -1))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_every_orientation_is_pillows(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GREY).save(file := io.BytesIO(), kind, exif=exif)
    np.testing.assert_array_equal(open_picture(file), ImageOps.exif_transpose(Image.open(file)))


def test_a_large_colour_profile_is_read(seen, tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png", icc_profile=bytes(1_500_000))
    np.testing.assert_array_equal(seen(tmp_path), [GREY])


def test_whatever_pillow_reads_as_a_picture(seen, tmp_path):
    for name in ("a.ppm", "b.pgm", "c.tga", "d.pcx", "e.jp2"):
        Image.fromarray(GREY).save(tmp_path / name)
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "deep.pgm")
    Image.fromarray(GREY).save(tmp_path / "f.JFIF", quality=100)
    Image.fromarray(GREY).save(tmp_path / "no_extension", "png")
    Image.fromarray(GREY).save(tmp_path / "program.eps")
    np.testing.assert_allclose(seen(tmp_path), [GREY] * 8, atol=2)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_huge_transparent_png_takes_a_few_hundred_megabytes(tmp_path):
    row = bytes([255, 0, 0, 255]) * 4000 + bytes(4) * 4000
    (tmp_path / "a.png").write_bytes(png(8000, 8000, 8, 6, [row] * 8000))
    program = (
        "import sys; from vpntk_jax.data.sources.opening import open_images\n"
        "(square,) = open_images(sys.argv[1]).squares(32, 3)\n"
        "print(*square[9, 0], *square[9, -1], open('/proc/self/status').read().split('VmHWM:')[1])"
    )
    found = subprocess.check_output([sys.executable, "-c", program, tmp_path]).split()[:7]
    *colours, kilobytes = map(int, found)
    assert colours == [255, 0, 0, 255, 255, 255]
    assert kilobytes < 450_000


def test_the_three_framings():
    wide = Image.fromarray(np.tile(np.repeat(np.uint8([50, 200, 200, 100]), 40), (80, 1)))
    crop, pad, stretch = (square_pixels(wide, 16, 1, f)[..., 0] for f in ("crop", "pad", "stretch"))
    assert crop[8, [2, 13]].tolist() == [200, 200]
    assert stretch[[0, 15]][:, [0, 8, 15]].tolist() == [[50, 200, 100]] * 2
    np.testing.assert_array_equal(pad, np.pad(stretch[:8], [(4, 4), (0, 0)]))
    assert square_pixels(Image.new("L", (900, 1), 9), 8, 1, "pad").sum() == 72


def test_an_enormous_float_is_clipped_like_any_stray_value(checked, caplog):
    images = np.random.default_rng(0).random((4, 8, 8))
    images[0, 0, :2] = 1e300, -1e300
    checked((images, np.arange(4) % 2))
    assert "Clipping 1 images" in caplog.text


def test_no_pixel_chooses_the_suggested_range(said):
    images = np.stack([TWELVE] * 2).astype(float)
    before, images[0, 0, :2] = said((images, None)), (-3e4, 1e6)
    assert "--value_range=" in before and said((images, None)) == before


@pytest.mark.parametrize("suffix", ["gif", "png"])
def test_further_frames_are_named(seen, said, tmp_path, suffix):
    first, second = Image.fromarray(GREY), Image.fromarray(255 - GREY)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    np.testing.assert_array_equal(np.atleast_3d(seen(tmp_path)[0])[..., 0], GREY)
    assert "only the first of several frames" in said(tmp_path)
