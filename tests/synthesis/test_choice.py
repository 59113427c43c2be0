import types

import numpy as np
import pytest

from vpntk_jax import InputError
from vpntk_jax.embedding.settings import embedding_settings
from vpntk_jax.structure.model import Layout
from vpntk_jax.synthesis.choice import choose
from vpntk_jax.synthesis.settings import FitConfig

# The survey's finding, and whether there is a structure.
STRONG, WEAK, NONE = (0.5, True), (0.1, True), (0.01, False)


def chosen(layout, generator=None, method="default", size=32, coded=(), **tuning):
    embedding = embedding_settings("fast", method, size, 3, 0)
    explained, has_structure = layout or (None, False)
    codings = [name and types.SimpleNamespace(backbone=name) for name in coded or [None]]
    own = layout and Layout(explained, has_structure or None)
    releases = types.SimpleNamespace(
        settings=embedding,
        explained=explained,
        structure_shares=np.ones((1, 2)) if has_structure else None,
        parts=[types.SimpleNamespace(coding=coding, layout=own) for coding in codings],
        shares=np.ones((len(codings), 2)),
    )
    return choose(releases, generator, FitConfig(**tuning))


@pytest.mark.parametrize(
    ("layout", "flags", "kind", "generator"),
    [
        (STRONG, {}, "structure", None),
        (WEAK, {"size": 64}, "prompts", "instance64"),
        (NONE, {}, "prompts", "plain32"),
        (None, {"size": 128}, "prompts", "instance64"),
        (STRONG, {"generator": "instance64"}, "prompts", "instance64"),
        (STRONG, {"generator": "pool:x"}, "pool", "pool:x"),
        (STRONG, {"site": "pixel"}, "prompts", "plain32"),
        (STRONG, {"mapping": "random"}, "prompts", "plain32"),
        (WEAK, {"generator": "structure"}, "structure", None),
        (None, {"coded": ["one"]}, "painter", None),
        (STRONG, {"coded": ["one"]}, "painter", None),
        (STRONG, {"coded": ["one"], "generator": "structure"}, "structure", None),
        (WEAK, {"coded": ["one", None]}, "painter", None),
        (None, {"coded": ["one", "other"]}, "prompts", "plain32"),
        (None, {"coded": ["one"], "generator": "plain32"}, "prompts", "plain32"),
        (None, {"method": "paper"}, "features", "instance64"),
    ],
)
def test_flags_decide_and_else_the_release(layout, flags, kind, generator):
    assert chosen(layout, **flags)[:2] == (kind, generator)


def test_the_reason_gives_the_noised_figure():
    assert "explain 50%" in chosen(STRONG).reason


@pytest.mark.parametrize(
    ("layout", "flags", "cause"),
    [
        (NONE, {"generator": "structure"}, "explain 1%"),
        (None, {"generator": "structure"}, "holds no structure"),
        (STRONG, {"generator": "painter"}, "release with codes"),
        (STRONG, {"generator": "both"}, "no longer"),
        (None, {"generator": "structure", "method": "dp_merf"}, "dp_merf release has no structure"),
        (STRONG, {"generator": "structure", "site": "pixel"}, "no site"),
        (STRONG, {"generator": "pool:x", "site": "latent"}, "no site"),
    ],
)
def test_a_choice_that_cannot_be_met_names_its_cause(layout, flags, cause):
    with pytest.raises(InputError, match=cause):
        chosen(layout, **flags)
