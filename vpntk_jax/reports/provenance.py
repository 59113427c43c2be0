"""What went into a run besides the data: the models whose terms bind it, and public choices."""

import dataclasses
import pathlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vpntk_jax.models.backbones.base import BackboneIdentity
from vpntk_jax.models.backbones.built_in import terms_of
from vpntk_jax.reports.pages import last_part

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

    @property
    def from_pool(self) -> bool:
        return (self.generator or "").startswith(_POOL)

    @property
    def all_models(self) -> list[PublicModel]:
        """Each once, and never by its local path."""
        roles: dict[str, dict[str, BackboneIdentity]] = {}
        for role, identity in self.backbones.items():
            if identity:
                roles.setdefault(identity.sha256, {})[role] = identity
        models = [_backbone(by_role) for by_role in roles.values()]
        if self.generator:
            kind = "".join(self.generator.partition(":")[:2])
            terms = _GENERATOR_TERMS.get(kind, _UNKNOWN_TERMS)
            prefix = kind if kind.endswith(":") and kind in _GENERATOR_TERMS else ""
            name = prefix + last_part(self.generator.removeprefix(prefix))
            models.append(PublicModel("Pool" if self.from_pool else "Generator", name, terms))
        return [*models, *self.models]


def _backbone(by_role: Mapping[str, BackboneIdentity]) -> PublicModel:
    first = next(iter(by_role.values()))
    # Files before format 4 have a folder's whole path. A hub's name has a slash too, but no root.
    name = last_part(first.name) if pathlib.PureWindowsPath(first.name).root else first.name
    sizes = " and ".join(dict.fromkeys(str(each.input_size) for each in by_role.values()))
    return PublicModel(
        ", ".join(by_role).capitalize(),
        f"{name} at {sizes} px with weights {first.sha256[:12]}",
        terms_of(first),
    )
