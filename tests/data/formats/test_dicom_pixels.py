import gzip

import numpy as np
import pydicom
import pytest

from vpntk_jax.data.preparation import Preparation

RAMP = np.arange(256, dtype=np.uint8).reshape(8, 32)
WIDE = RAMP.astype(np.uint16)
OLD = Preparation(draft=True)


def item(**tags):
    data = pydicom.Dataset()
    data.update(tags)
    return [data]


def table(entries, bits, first=0, packing="<u2"):
    (data,) = item()
    data.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    if packing == "US":
        data.add_new("LUTData", "US", entries.tolist())
    else:
        data.add_new("LUTData", "OW", entries.astype(packing).tobytes())
    return [data]


@pytest.fixture
def write(write_dicom, tmp_path):
    def write(values, name="a.dcm", **tags):
        return write_dicom(tmp_path / name, np.ascontiguousarray(values), **tags)

    return write


@pytest.mark.parametrize(
    ("declared", "held", "packing"),
    [
        *[(8, 8, packing) for packing in ("u1", "<u2", "US")],
        *[(bits, bits, "<u2") for bits in (10, 12, 14, 16)],
        (16, 14, "<u2"),
        (16, 8, "US"),
        (12, 16, "<u2"),
        (8, 16, "<u2"),
    ],
)
@pytest.mark.parametrize("first", [0, 1000, -128])
def test_tables_of_every_width_and_packing(seen, write, declared, held, packing, first):
    lookup = table(np.rint(np.linspace(2**held - 1, 0, 256)).astype(int), declared, first, packing)
    values = (255 - RAMP.astype(int) + first).astype("i2" if first < 0 else "u2")
    write(values, "a.dcm", VOILUTSequence=lookup)
    path = write(values, "b.dcm", ModalityLUTSequence=lookup)
    np.testing.assert_array_equal(seen(path.parent), [RAMP] * 2)


@pytest.mark.parametrize(
    ("bits", "packing", "scale"),
    [(8, "u1", 1), (8, "<u2", 1), (16, "<u2", 16.06), (16, "<u2", 257)],
)
def test_palettes_of_every_width_and_packing(seen, write, bits, packing, scale):
    data = pydicom.dcmread(path := write(RAMP // 4, photometric="PALETTE COLOR"))
    for colour in ("Red", "Green", "Blue"):
        entries = (np.arange(256) * scale).astype(packing).tobytes()
        data.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        data.add_new(f"{colour}PaletteColorLookupTableData", "OW", entries)
    data.save_as(path)
    np.testing.assert_array_equal(seen(path), [np.dstack([RAMP // 4] * 3)])


def test_a_full_table_and_one_after_a_rescaling(seen, write):
    write(WIDE * 257, "a.dcm", VOILUTSequence=table(np.arange(2**16), 16))
    lookup = table(np.arange(256), 8, -1024)
    path = write(WIDE * 2, "b.dcm", RescaleSlope=0.5, RescaleIntercept=-1024, VOILUTSequence=lookup)
    np.testing.assert_array_equal(seen(path.parent), [RAMP] * 2)


@pytest.mark.parametrize(
    "kind",
    [
        {"Modality": "XA"},
        {"Modality": "RF"},
        {"SOPClassUID": pydicom.uid.XRayAngiographicImageStorage},
    ],
)
def test_an_angiograms_table_is_not_for_display(seen, write, kind):
    lookup = table(np.geomspace(16, 16383, 256), 16)
    path = write(WIDE, PixelIntensityRelationship="LOG", ModalityLUTSequence=lookup, **kind)
    np.testing.assert_array_equal(seen(path), [RAMP])


@pytest.mark.parametrize(("centre", "width"), [(100, 2), (99.5, 1), (100, 1)])
def test_the_narrowest_windows_are_thresholds(seen, write, centre, width):
    expected = [255 * (RAMP > 99)]
    path = write(WIDE, WindowCenter=centre, WindowWidth=width)
    np.testing.assert_array_equal(seen(path), expected)
    np.testing.assert_array_equal(seen(path, window=(centre, width)), expected)


@pytest.mark.parametrize("ends", [(0, 31), (31, 0), (4000, 4031), (-2031, -2000)])
@pytest.mark.parametrize("tags", [{}, {"WindowCenter": 1128, "WindowWidth": 256}])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_range_of_padding_is_black_and_sets_no_range(seen, write, ends, tags, photometric):
    values = np.vstack([WIDE + 1000, min(ends) + np.arange(32)]).astype("i2")
    padding = {"PixelPaddingValue": ends[0], "PixelPaddingRangeLimit": ends[1]}
    (found,) = seen(write(values, photometric=photometric, **padding, **tags))
    np.testing.assert_array_equal(found[:8], RAMP if photometric[-1] == "2" else 255 - RAMP)
    assert not found[8].any()


@pytest.mark.parametrize("air", [-1050, -2000])
@pytest.mark.parametrize(("bits", "intercept"), [(12, 0), (16, 0), (16, -1024)])
def test_a_ct_that_wraps_is_mended_and_named(seen, said, write, bits, intercept, air):
    units = np.vstack([WIDE, np.full(32, air)])
    tags = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": intercept, "bits": bits}
    path = write(((units - intercept) % 2**bits).astype("u2"), **tags)
    np.testing.assert_array_equal(seen(path, window=(128, 256)), [units.clip(0)])
    assert "In a.dcm, negative CT values" in said(path)


def test_metal_and_a_full_range_are_no_wrap(said, write):
    metal = np.vstack([WIDE, np.full(32, 4095)]).astype("u2")
    write(metal, "a.dcm", Modality="CT", RescaleSlope=1, RescaleIntercept=-1024, bits=12)
    assert not said(write(WIDE * 16, "b.dcm", Modality="CT", bits=12).parent)


def test_a_window_that_leaves_a_pet_black_is_named(seen, said, write):
    tags = {"Modality": "PT", "RescaleSlope": 0.0004, "RescaleIntercept": 0}
    path = write(WIDE * 100, WindowCenter=12750, WindowWidth=25500, **tags)
    np.testing.assert_array_equal(seen(path), [RAMP])
    assert "In a.dcm, the file's own window would leave it black" in said(path)
    for centre, outcome in ((500, "black"), (-600, "white")):
        write(WIDE * 100, WindowCenter=centre, WindowWidth=1000, **tags)
        assert f"In a.dcm, the file's own window leaves it {outcome}" in said(path)
    write(WIDE * 100, WindowCenter=0.1, WindowWidth=0.2, **tags)
    assert "leaves it white" in said(path)
    assert not said(write(WIDE * 100, WindowCenter=5, WindowWidth=10, **tags))


def storings(across, down):
    """The eight ways to store `RAMP`, whose rows and columns run so."""
    for a in (1, -1):
        for d in (1, -1):
            ways = a * np.array(across), d * np.array(down)
            yield RAMP[::d, ::a], ways
            yield RAMP[::d, ::a].T, ways[::-1]


def letters(way):
    order = np.argsort(-np.abs(way))[: np.count_nonzero(way)]
    return "".join(("RAF", "LPH")[int(way[axis] > 0)][axis] for axis in order)


@pytest.mark.parametrize(
    ("across", "down", "tags"),
    [
        ((1, 0, 0), (0, 1, 0), {}),
        ((1, 0, 0), (0, 0, -1), {}),
        ((0, 1, 0), (0, 0, -1), {}),
        ((1, 0, 0), (0, 0.6, -0.8), {}),
        ((0, 1, 0), (1, 0, 0), {"Modality": "MG", "ImageLaterality": "R"}),
        ((0, -1, 0), (-1, 0, 0), {"Modality": "MG", "ImageLaterality": "L"}),
        ((0, -1, 0), (-0.8, 0, -0.6), {"Modality": "MG", "Laterality": "L"}),
    ],
)
def test_a_view_lies_alike_however_it_is_stored(seen, write, across, down, tags):
    for at, (values, ways) in enumerate(storings(across, down)):
        write(values, f"a{at}", ImageOrientationPatient=np.ravel(ways).tolist(), **tags)
        path = write(values, f"b{at}", PatientOrientation=list(map(letters, ways)), **tags)
    np.testing.assert_array_equal(seen(path.parent), [RAMP] * 16)


@pytest.mark.parametrize("modality", ["MG", "MR"])
@pytest.mark.parametrize(("still", "axes"), [(0, [1, 2]), (1, [0, 2]), (2, [0, 1])])
def test_an_oblique_plane_does_not_flip_at_45_degrees(seen, write, modality, still, axes):
    for turn in (45, 135, 225, 315):
        for angle in (-10, -1, 1, 10):
            ways, tilt = np.zeros((2, 3)), np.radians(turn + angle)
            ways[0, still], ways[1, axes] = -1, (np.cos(tilt), np.sin(tilt))
            cosines = ways.round(5).ravel().tolist()
            path = write(RAMP, f"{angle}.dcm", Modality=modality, ImageOrientationPatient=cosines)
        first, *others = seen(path.parent)
        np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize(
    "tags",
    [
        {"PixelSpacing": [2, 0.5]},
        {"ImagerPixelSpacing": [0.4, 0.1], "PixelSpacing": [0, 0]},
        {"PixelAspectRatio": [4, 1]},
        {"SharedFunctionalGroupsSequence": item(PixelMeasuresSequence=item(PixelSpacing=[4, 1]))},
    ],
)
def test_pixels_become_square(seen, write, tags):
    assert np.shape(seen(write(RAMP, **tags))) == (1, 32, 32)


def test_an_old_model_gets_the_pixels_that_it_learnt_from(seen, write):
    write(RAMP, "a.dcm", PatientOrientation=["R", "F"], PixelSpacing=[4, 1])
    path = write(
        RAMP[:, ::-1], "b.dcm", Modality="MG", ImageOrientationPatient=[0, -1, 0, 0, 0, -1]
    )
    np.testing.assert_array_equal(seen(path.parent, preparation=OLD), [RAMP] * 2)


@pytest.mark.parametrize("name", ["b.dcm.gz", "IM0001.gz", "b.DCM", "b.img"])
def test_gzip(seen, said, write, name):
    content = (plain := write(np.stack([RAMP] * 2))).read_bytes()
    (path := plain.with_name(name)).write_bytes(gzip.compress(content))
    np.testing.assert_array_equal(seen(path), [RAMP] * 2)
    for damaged in (gzip.compress(content[:-99]), gzip.compress(content)[:-30], content[:-99]):
        path.write_bytes(damaged)
        assert "cut short" in said(path)


def test_a_header_that_promises_gigabytes_gives_the_real_cause(said, write):
    assert "cut short" in said(write(WIDE, Rows=4000, Columns=4000, NumberOfFrames=30))


@pytest.mark.filterwarnings("ignore:End of file")
def test_compressed_frames_that_are_missing_give_the_real_cause(said, write):
    data = pydicom.dcmread(path := write(np.stack([RAMP] * 2)))
    data.compress(pydicom.uid.RLELossless)
    data.save_as(path)
    assert not said(path)
    path.write_bytes(path.read_bytes()[:-99])
    assert "cut short" in said(path)
    data.NumberOfFrames = 3
    data.save_as(path)
    assert "cut short" in said(path)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(
    "tags",
    [
        *(
            {"WindowCenter": 90, "WindowWidth": 150, "VOILUTFunction": function}
            for function in ("LINEAR", "LINEAR_EXACT", "SIGMOID")
        ),
        {"WindowCenter": 40, "WindowWidth": 400, "RescaleSlope": 3, "RescaleIntercept": -300},
        {"VOILUTSequence": table(np.linspace(0, 1, 256) ** 2 * 65535, 16)},
        {
            "ModalityLUTSequence": table(WIDE.ravel() * 9, 16),
            "WindowCenter": 900,
            "WindowWidth": 800,
        },
    ],
)
def test_a_sound_file_has_the_levels_that_highdicom_gives(seen, write, tags, photometric):
    highdicom = pytest.importorskip("highdicom")
    path = write(WIDE, photometric=photometric, **tags)
    frame = highdicom.Image.from_dataset(pydicom.dcmread(path)).get_frame(
        1, apply_voi_transform=True
    )
    np.testing.assert_allclose(seen(path), [255 * frame], atol=2)


def test_a_table_without_entries_is_passed_over(seen, write):
    empty = item(LUTExplanation="removed")
    path = write(WIDE, VOILUTSequence=empty, ModalityLUTSequence=empty)
    np.testing.assert_array_equal(seen(path), [RAMP])


def test_a_pets_dim_slice_goes_with_the_others(seen, write):
    tags = {"Modality": "PT", "RescaleIntercept": 0, "WindowCenter": 12750, "WindowWidth": 25500}
    in_suv = write(WIDE * 10, RescaleSlope=0.0004, Units="GML", **tags)
    np.testing.assert_allclose(seen(in_suv), [RAMP / 10], atol=0.6)
    without_uptake = write(WIDE * 100, RescaleSlope=0.01, Units="BQML", **tags)
    np.testing.assert_allclose(seen(without_uptake), [RAMP / 100], atol=0.6)
