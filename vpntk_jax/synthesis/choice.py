"""Which synthesiser a fit takes, and why. Only the user's choices and released values decide."""

import os
from typing import NamedTuple

import numpy as np

from vpntk_jax.embedding.settings import EmbeddingSettings
from vpntk_jax.errors import InputError
from vpntk_jax.models.generators import loading, places
from vpntk_jax.models.generators.base import Generator
from vpntk_jax.models.generators.loading import GeneratorSpec
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.structure.survey import STRONG_LAYOUT
from vpntk_jax.synthesis.both import Both
from vpntk_jax.synthesis.painter.synthesiser import Painted, coding_shares, structures_with_codes
from vpntk_jax.synthesis.pool.reading import Pool, pool_from, read_pool
from vpntk_jax.synthesis.pool.synthesiser import Selected
from vpntk_jax.synthesis.prompts.features import FeaturePrompted
from vpntk_jax.synthesis.prompts.images import Prompted
from vpntk_jax.synthesis.protocol import Sampler, Synthesiser
from vpntk_jax.synthesis.refiner.synthesiser import Refined
from vpntk_jax.synthesis.releases import Releases
from vpntk_jax.synthesis.settings import FitConfig

# By the name that a prompts file records.
SYNTHESISERS: dict[str, type[Synthesiser]] = {
    "structure": Refined,
    "painter": Painted,
    "prompts": Prompted,
    "features": FeaturePrompted,
    "pool": Selected,
}
SAMPLERS: dict[str, type[Sampler]] = {**SYNTHESISERS, "both": Both}
WITHOUT_GENERATOR = ("structure", "painter")  # They are values of --generator too.

Source = GeneratorSpec | np.ndarray  # The array is a pool's images.


class Choice(NamedTuple):
    kind: str
    source: Source | None
    reason: str


def asked_for(
    embedding: EmbeddingSettings, source: Source | None, config: FitConfig
) -> Choice | None:
    """What the user or the method settles, before any release exists."""
    method = METHODS[embedding.method]
    site, name = config.site or method.site, source if isinstance(source, str) else None
    is_pool = isinstance(source, np.ndarray) or loading.pool_of(name) is not None
    if name == "both":
        raise InputError("generator=both can no longer be fitted; fit structure or plain32 instead")
    if (name in WITHOUT_GENERATOR or is_pool) and site != method.site:
        raise InputError(f"generator={name or 'pool'} takes no prompts, so it has no site")
    if name in WITHOUT_GENERATOR:
        if method.single_query:
            raise InputError(f"a {embedding.method} release has no {name}")
        return Choice(name, None, "The operator chose it.")
    kind = "pool" if is_pool else "features" if site == "feature" else "prompts"
    if source is not None:
        return Choice(kind, source, "The operator chose it.")
    if method.single_query or site != "layers" or config.mapping:
        reason = "The chosen method, site or mapping applies to prompts alone."
        return Choice(kind, usual_generator(embedding), reason)
    return None


def choose(releases: Releases, source: Source | None, config: FitConfig) -> Choice:
    embedding, explained = releases.settings, releases.explained
    has_structure = releases.structure_shares is not None
    has_codes = coding_shares(releases) is not None
    finding = "The release holds no structure."
    if explained is not None:
        finding = (
            f"By the noised survey, the classes' mean images explain {explained:.0%} of the "
            f"images' middle frequencies. A structure serves from {STRONG_LAYOUT:.0%}."
        )
    if asked := asked_for(embedding, source, config):
        if asked.kind == "structure" and not has_structure:
            raise InputError(f"generator=structure needs a release with a structure. {finding}")
        if asked.kind == "painter" and not has_codes:
            raise InputError("generator=painter needs a release with codes, and this has none")
        return asked
    if has_codes and structures_with_codes(releases):
        return Choice("painter", None, "The release holds codes, and layouts to paint them over.")
    if has_structure and explained is not None and explained >= STRONG_LAYOUT:
        return Choice("structure", None, finding)
    if has_codes:
        return Choice("painter", None, "The release holds codes, and no strong layout.")
    return Choice("prompts", usual_generator(embedding), finding)


def usual_generator(embedding: EmbeddingSettings) -> str:
    return METHODS[embedding.method].generator or loading.default_generator(embedding.size)


def require_suited(choice: Choice, multi_label: bool) -> None:
    if multi_label and choice.kind == "features":
        raise InputError("feature prompts take one label an image; choose another --site")


def open_generator(
    source: Source | None, size: int, channels: int, classes: int
) -> tuple[Generator | Pool | None, str | None]:
    """With a digest that tells other weights, or other images, apart."""
    if source is None:
        return None, None
    opened: Generator | Pool
    if isinstance(source, np.ndarray):
        opened = _, digest = pool_from(source, size, channels, classes)
    elif (folder := loading.pool_of(source)) is not None:
        opened = _, digest = read_pool(folder, size, channels, classes)
    else:
        opened, digest = loading.identified_generator(source, size)
    if isinstance(source, str | os.PathLike) and source not in loading.BUILT_IN:
        places.remember(os.fspath(source), digest)
    return opened, digest
