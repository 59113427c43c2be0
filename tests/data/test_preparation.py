import json

import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.cli.reading import READING
from vpntk_jax.data.base import Reading
from vpntk_jax.data.preparation import Preparation
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import for_any_source, open_images


def test_every_option_is_a_flag():
    assert {*READING, "unit", "group_column", "preparation"} == set(Reading.__annotations__)


def test_what_is_stored_is_followed(photos):
    made = open_images(photos, framing="Pad", window="lung", value_range=(0, 4095)).preparation
    stored = Preparation.from_json(json.loads(json.dumps(made.to_json())))
    assert (
        stored == made == Preparation("pad", (-600, 1500), (0, 4095), draft=True, as_acquired=True)
    )
    assert open_images(photos, preparation=stored, framing="pad").preparation == stored
    assert open_images(photos, preparation=Preparation.from_json(None)).preparation == Preparation()
    for flag, value in (("framing", "crop"), ("window", "bone")):
        with pytest.raises(InputError, match=f"leave out --{flag}"):
            open_images(photos, preparation=stored, **{flag: value})


@pytest.mark.parametrize("value_range", [(0, 4095), (-1, 1), (0, 1)])
def test_another_sources_range_leaves_eight_bits_alone(seen, stripes, value_range):
    options = for_any_source({"value_range": value_range})
    np.testing.assert_array_equal(seen((stripes[0][:2], None), **options), stripes[0][:2])


@pytest.mark.parametrize(
    "options", [{"window": "40"}, {"window": "4,0"}, {"framing": "fit"}, {"value_range": (1, 1)}]
)
def test_a_bad_option_is_named(photos, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        open_images(photos, **options)


@pytest.mark.parametrize(
    "options", [{"value_range": (0, 9)}, {"window": "lung"}, {"framing": "pad"}]
)
def test_options_for_pixels_are_refused_for_features(clusters, options):
    with pytest.raises(InputError, match=r"does not apply to .*features"):
        open_source(clusters, **options)
    assert len(open_source(clusters, **for_any_source(options)).names) == 1500
