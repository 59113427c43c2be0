"""The inputs of ../shared/inputs, against the right results that their docstrings give."""

import importlib.util
import re

import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax import InputError
from vpntk_jax.models.backbones.loading import load_backbone

TOLERANCE = 4  # Grey levels, on average.


class Outcome:
    """What a preview made of a case: a refusal, or its summary and its pictures."""

    def __init__(self, inputs, options, out):
        self.scene, self.error, self.summary = inputs.scene, None, {"warnings": [], "stops": []}
        try:
            self.summary = vpntk_jax.preview(**options, out=out, size=64)
        except InputError as error:
            self.error = str(error)
        paths = sorted(out.glob("seen/*/*.png"))
        self.pictures = [np.asarray(Image.open(path).convert("RGB"), float) for path in paths]
        self.folder = str(options["data"])

    def _mentions(self, texts, pattern):
        texts = (text.replace(self.folder, "") for text in texts if text)
        return any(re.search(pattern, text, re.IGNORECASE) for text in texts)

    def stops(self, pattern):
        return self._mentions([self.error, *self.summary["stops"]], pattern)

    def says(self, pattern):
        return self._mentions([self.error, *self.summary["warnings"]], pattern)

    def counts(self, images, classes=None):
        found = self.summary.get("classes")
        return self.summary.get("images") == images and classes in (None, found)

    def shows(self, *planes, rows=slice(None)):
        """Whether the first picture has these planes, from 0 to 1; by default the scene."""
        expected = 255 * np.dstack(planes or [self.scene()])
        return bool(self.pictures) and _alike(self.pictures[0][rows], expected[rows])

    def twins(self):
        return len(self.pictures) == 2 and _alike(*self.pictures)


def _alike(one, other):
    """Also where the F is, which is too small to move the whole picture's mean."""
    errors = np.abs(one - other)
    return max(errors.mean(), errors[:32, :24].mean()) < TOLERANCE


def _stretched(values):
    return np.asarray(Image.fromarray(np.float32(values)).resize((64, 64))).clip(0, 1)


RIGHT = {
    "patient_folders_of_pictures": lambda o: o.stops("person|patient"),
    "numbered_shard_folders_in_a_zip": lambda o: o.counts(12, {"0": 6, "1": 6}),
    "parquet_eval_and_dev_beside_train": lambda o: o.counts(6),
    "parquet_scan_bytes": lambda o: o.stops("scans in parquet are not read"),
    "one_row_for_each_finding": lambda o: o.counts(2, {"Effusion": 2, "Nodule": 1}),
    "one_number_from_two_issuers": lambda o: o.stops("issuer"),
    "subject_number_as_label": lambda o: o.stops("ClinicalTrialSubjectID"),
    "sequence_as_label": lambda o: o.counts(2, {"CC": 1, "MLO": 1}),
    "voi_table_narrower_than_declared": Outcome.shows,
    "voi_table_of_eight_bits": Outcome.shows,
    "gzipped_dicom": Outcome.shows,
    "angiogram_with_a_log_table": Outcome.shows,
    "pet_window_in_stored_values": lambda o: o.shows() and o.says(r"(?=.*a\.dcm).*window"),
    "padding_range": lambda o: o.shows(o.scene() * (np.arange(64) < 56)[:, None]),
    "window_of_width_two": lambda o: o.shows(o.scene() == 1),
    "unsigned_ct_that_wraps": lambda o: (
        o.shows(0 * o.scene(), rows=slice(8)) and o.says(r"(?=.*a\.dcm).*(wrap|sign)")
    ),
    "oblique_views_either_side_of_45_degrees": Outcome.twins,
    "mirrored_by_patient_orientation": Outcome.twins,
    "pixels_twice_as_tall": lambda o: o.shows(_stretched(o.scene()[::2])),
    "scout_label_and_mask_among_slices": lambda o: o.counts(2),
    "thick_sagittal_nifti": lambda o: o.counts(16),
    "nifti_without_orientation": lambda o: o.stops("orientation"),
    "tiff_planar_16_bit_colour": lambda o: o.shows(o.scene(), 1 - o.scene(), 0 * o.scene()),
    "tiff_big_endian_signed_deflated": Outcome.shows,
    "tiff_turned_a_quarter": lambda o: o.shows(_stretched(o.scene(48, 64))),
    "tiff_float64": Outcome.shows,
    "tiff_with_a_page_for_each_channel": lambda o: (
        o.shows(o.scene(), 1 - o.scene(), o.scene().T) or o.says("page")
    ),
    "four_channels_that_are_no_alpha": lambda o: o.shows() and o.says("fourth|channel"),
}


@pytest.fixture(scope="module")
def inputs(shared):
    spec = importlib.util.spec_from_file_location("inputs", shared / "inputs" / "make_inputs.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("case", RIGHT)
def test_a_preview_gives_the_right_result(inputs, case, tmp_path):
    (folder := tmp_path / "in").mkdir()
    outcome = Outcome(inputs, inputs.CASES[case](folder), tmp_path / "out")
    assert RIGHT[case](outcome), (inputs.CASES[case].__doc__, outcome.error or outcome.summary)


def test_a_cached_model_without_a_preprocessor_gets_past_its_configs(inputs, tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    options = inputs.CASES["cached_model_without_preprocessor"](tmp_path)
    with pytest.raises(InputError, match="safetensors"):  # The cache holds no weights.
        load_backbone(options["name"])
