"""What went into a run besides the data: public models with their terms, and public choices."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.models.backbones.built_in import terms_of
from vpntk_jax.models.generators.loading import default_generator

_UNKNOWN_TERMS = "Supplied by the operator, who must check its terms and its training data."
_BUILT_IN_TERMS = (
    "Trained by this project, without privacy, on Tiny-ImageNet. Those images come from ImageNet "
    "and are licensed for non-commercial research: check that your use is allowed."
)
_POOL = "pool:"
# By the start of the generator's name, up to any colon.
_GENERATOR_TERMS = {
    "plain32": _BUILT_IN_TERMS,
    "instance64": _BUILT_IN_TERMS,
    "icgan:": "IC-GAN, supplied by the operator. It is published under CC BY-NC 4.0, which rules "
    "out commercial use.",
    _POOL: "The samples are this pool's own images, so its terms apply to them.",
}


class PublicModel(NamedTuple):
    role: str
    name: str
    terms: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Provenance:
    """All of it is published. None stands for what does not apply, or was not recorded."""

    backbones: Mapping[str, BackboneIdentity | None] = dataclasses.field(default_factory=dict)
    generator: str | None = None
    models: Sequence[PublicModel] = ()  # Any others.
    preparation: object = None
    size: int | None = None
    channels: int | None = None
    choice: str | None = None  # Which synthesiser was taken, and why.

    def with_priors(self) -> "Provenance":
        """Every release starts from the built-in generator, whatever makes the samples later."""
        if self.size is None or (name := default_generator(self.size)) == self.generator:
            return self
        terms = f"Its samples set the release's first centres and scales. {_BUILT_IN_TERMS}"
        priors = PublicModel("Generator of the priors", name, terms)
        return dataclasses.replace(self, models=[*self.models, priors])

    @property
    def from_pool(self) -> bool:
        return (self.generator or "").startswith(_POOL)

    @property
    def all_models(self) -> list[PublicModel]:
        models = [
            PublicModel(role, str(identity), terms_of(identity))
            for role, identity in self.backbones.items()
            if identity
        ]
        if self.generator:
            kind = "".join(self.generator.partition(":")[:2])
            terms = _GENERATOR_TERMS.get(kind, _UNKNOWN_TERMS)
            models.append(
                PublicModel("Pool" if self.from_pool else "Generator", self.generator, terms)
            )
        return [*models, *self.models]
