"""The built-in generators, by the name that a prompts file records."""

from collections.abc import Callable

from vpntk_jax.errors import require_choice
from vpntk_jax.generators.base import Generator
from vpntk_jax.generators.plain32 import Plain32

# Stored prompts suit one set of weights only, so new weights need a new name.
GENERATORS: dict[str, Callable[[], Generator]] = {"plain32": Plain32}
DEFAULT_GENERATOR = "plain32"


def load_generator(name: str = DEFAULT_GENERATOR) -> Generator:
    require_choice("generator", name, GENERATORS)
    return GENERATORS[name]()
