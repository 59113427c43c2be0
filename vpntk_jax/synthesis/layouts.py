"""Layouts from one released structure, or from several hospitals' in turn."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vpntk_jax.disk import storage
from vpntk_jax.models.layers import Maps
from vpntk_jax.structure.model import Structure, draw_layouts
from vpntk_jax.structure.poses import Places
from vpntk_jax.synthesis.releases import Releases


class Structures(NamedTuple):
    parts: tuple[Structure, ...]
    rows: Int[Array, "part group"]  # Each part's own number for a group.
    shares: Float[Array, "part group"]

    @property
    def shape(self) -> tuple[int, int]:
        """The layouts' side and channels."""
        return max((part.templates.shape[1], part.templates.shape[3]) for part in self.parts)

    def draw(self, key: Array, labels: Int[Array, "batch"]) -> tuple[Maps, Places]:
        if len(self.parts) == 1:
            return draw_layouts(self.parts[0], key, labels)
        key, choice_key = jax.random.split(key)
        chosen = jax.random.categorical(choice_key, jnp.log(self.shares.T[labels]))
        return self.draw_from(chosen, key, labels)

    def draw_from(
        self, chosen: Int[Array, "batch"], key: Array, labels: Int[Array, "batch"]
    ) -> tuple[Maps, Places]:
        pairs = zip(self.parts, self.rows, strict=True)
        drawn = zip(*(draw_layouts(part, key, rows[labels]) for part, rows in pairs), strict=True)
        # One part may be grey where another has colour.
        images, places = (jnp.stack(jnp.broadcast_arrays(*parts), axis=1) for parts in drawn)
        return images[jnp.arange(len(labels)), chosen], places[jnp.arange(len(labels)), chosen]

    def stored(self) -> dict[str, Any]:
        arrays = storage.in_section("structures", {"rows": self.rows, "shares": self.shares})
        for number, part in enumerate(self.parts):
            arrays |= storage.in_section(_section(number), part._asdict())
        return arrays


def structures_of(releases: Releases) -> Structures:
    shares = releases.structure_shares
    assert shares is not None
    parts = [part.layout and part.layout.structure for part in releases.parts]
    held = np.array([part is not None for part in parts])
    rows, shares = releases.rows[held].clip(min=0), shares[held].astype(np.float32)
    return jax.device_put(Structures(tuple(filter(None, parts)), rows, shares))  # type: ignore[arg-type]


def structures_in(arrays: Mapping[str, Any]) -> Structures:
    sections = (storage.section(arrays, _section(number)) for number in itertools.count())
    parts = tuple(Structure(**section) for section in itertools.takewhile(bool, sections))
    groups = len(parts[0].templates)
    alone = {"rows": np.arange(groups)[None], "shares": np.ones((1, groups))}  # Before format 4.
    return jax.device_put(Structures(parts, **storage.section(arrays, "structures") or alone))


def _section(number: int) -> str:
    return f"structure{number or ''}"
