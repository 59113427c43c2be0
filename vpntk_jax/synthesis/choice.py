"""Which synthesiser a fit takes, and why. Only flags and released values decide."""

import os
from typing import NamedTuple

from vpntk_jax.embedding.settings import EmbeddingSettings
from vpntk_jax.errors import InputError
from vpntk_jax.models.generators import loading
from vpntk_jax.models.generators.base import Generator
from vpntk_jax.models.generators.loading import GeneratorSpec
from vpntk_jax.presets.methods import METHODS
from vpntk_jax.structure.model import Layout
from vpntk_jax.structure.shares import SHARED_LAYOUT
from vpntk_jax.synthesis.both import Both
from vpntk_jax.synthesis.pool.selection import Pool, read_pool
from vpntk_jax.synthesis.pool.synthesiser import Selected
from vpntk_jax.synthesis.prompts.features import FeaturePrompted
from vpntk_jax.synthesis.prompts.images import Prompted
from vpntk_jax.synthesis.protocol import Synthesiser
from vpntk_jax.synthesis.refiner.synthesiser import Refined
from vpntk_jax.synthesis.settings import Tuning

# By the name that a prompts file records.
SYNTHESISERS: dict[str, type[Synthesiser]] = {
    "structure": Refined,
    "both": Both,
    "prompts": Prompted,
    "features": FeaturePrompted,
    "pool": Selected,
}
WITH_STRUCTURE = ("structure", "both")  # They are values of --generator too.

STRONG_LAYOUT = 0.14  # From this explained share on, the structure serves alone.


class Choice(NamedTuple):
    kind: str
    generator: GeneratorSpec | None
    reason: str


def asked_for(
    embedding: EmbeddingSettings, generator: GeneratorSpec | None, tuning: Tuning
) -> Choice | None:
    """What the flags or the method settle, before any release exists."""
    method = METHODS[embedding.method]
    site, usual = tuning.get("site") or method.site, loading.default_generator(embedding.size)
    is_named = isinstance(generator, str) and generator in WITH_STRUCTURE
    if (is_named or loading.pool_of(generator) is not None) and site != method.site:
        raise InputError(f"generator={generator} takes no prompts, so it has no site")
    if is_named and method.single_query:
        raise InputError(f"a {embedding.method} release has no structure")
    if generator is not None:
        kind = "features" if site == "feature" else "prompts"
        kind = "pool" if loading.pool_of(generator) is not None else kind
        spec = {"structure": None, "both": usual}[os.fspath(generator)] if is_named else generator  # type: ignore[arg-type]
        return Choice(str(generator) if is_named else kind, spec, "The operator chose it.")
    if method.single_query or site != "layers" or tuning.get("mapping"):
        kind = "features" if site == "feature" else "prompts"
        reason = "The chosen method, site or mapping applies to prompts alone."
        return Choice(kind, method.generator or usual, reason)
    return None


def choose(
    embedding: EmbeddingSettings,
    layout: Layout | None,
    generator: GeneratorSpec | None,
    tuning: Tuning,
) -> Choice:
    asked = asked_for(embedding, generator, tuning)
    usual = loading.default_generator(embedding.size)
    finding = "The release holds no structure."
    if layout is not None:
        finding = (
            f"By the noised survey, the classes' mean images explain {layout.explained:.0%} of the "
            f"images' middle frequencies. A structure is released from {SHARED_LAYOUT:.0%}, and "
            f"serves alone from {STRONG_LAYOUT:.0%}."
        )
    if layout is None or layout.structure is None:
        if asked and asked.kind in WITH_STRUCTURE:
            raise InputError(f"generator={asked.kind} needs a release with a structure. {finding}")
        return asked or Choice("prompts", usual, finding)
    if layout.explained < STRONG_LAYOUT:
        return asked or Choice("both", usual, finding)
    return asked or Choice("structure", None, finding)


def require_suited(choice: Choice, multi_label: bool) -> None:
    if multi_label and choice.kind == "features":
        raise InputError("feature prompts take one label an image; choose another --site")


def open_generator(
    spec: GeneratorSpec | None, size: int, channels: int, classes: int
) -> tuple[Generator | Pool | None, str | None]:
    """With a digest that tells other weights, or other images, apart."""
    if spec is None:
        return None, None
    if (folder := loading.pool_of(spec)) is None:
        return loading.identified_generator(spec, size)
    pool = read_pool(folder, size, channels, classes)
    return pool, pool.digest
