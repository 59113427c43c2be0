"""From what a user names as a generator to the generator itself."""

import hashlib
import importlib.resources
import os
import pathlib
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.checkpoint import Checkpoint
from vpntk_jax.models.generators import icgan_files, instance64, places, plain32
from vpntk_jax.models.generators.base import Generator, zero_prompts
from vpntk_jax.models.generators.resized import Resized

GeneratorSpec = str | os.PathLike[str] | Generator

# Stored prompts suit one set of weights only, so new weights need a new name.
BUILT_IN: dict[str, Callable[[Checkpoint], Generator]] = {
    "plain32": plain32.from_checkpoint,
    "instance64": instance64.from_checkpoint,
}
WEIGHTS_FILE = "generator.safetensors"
OWN = "a user's own"


def default_generator(size: int) -> str:
    """At 32 px `instance64` scores the same, and takes twice as long to sample."""
    return "plain32" if size == 32 else "instance64"


def name_of(spec: GeneratorSpec | np.ndarray) -> str:
    """The name under which it is published."""
    if isinstance(spec, np.ndarray):
        return f"{places.POOL}{OWN}"
    name = os.fspath(spec) if isinstance(spec, str | os.PathLike) else OWN
    return name if name in (*BUILT_IN, OWN) else places.published_name(name)


def pool_of(spec: GeneratorSpec | None) -> str | None:
    """The source of images, if `spec` names a pool."""
    return (
        spec.removeprefix(places.POOL)
        if isinstance(spec, str) and spec.startswith(places.POOL)
        else None
    )


def load_generator(spec: GeneratorSpec, size: int | None = None) -> Generator:
    """At `size`, or else at its own."""
    return identified_generator(spec, size)[0]


def identified_generator(spec: GeneratorSpec, size: int | None) -> tuple[Generator, str]:
    """With a digest that tells other weights apart. A built-in one's name is its digest."""
    if isinstance(spec, str | os.PathLike):
        generator, digest = _named(os.fspath(spec))
    else:
        generator = _checked(spec)
        leaves = map(jnp.asarray, jax.tree.leaves(spec))
        arrays = (leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.number))  # No keys.
        digest = _digest(np.asarray(leaf).tobytes() for leaf in arrays)
    return generator if size in (None, generator.size) else Resized(generator, size), digest


def _named(name: str) -> tuple[Generator, str]:
    if name in BUILT_IN:
        file = importlib.resources.files(__package__) / "weights" / f"{name}.safetensors"
        return BUILT_IN[name](Checkpoint(safetensors.numpy.load(file.read_bytes()), name)), name
    if name.startswith(places.ICGAN):
        generator, files = icgan_files.load_icgan(pathlib.Path(name.removeprefix(places.ICGAN)))
        return generator, _digest(file.read_bytes() for file in files)
    path = pathlib.Path(name, WEIGHTS_FILE)
    if not path.is_file():
        raise InputError(
            f"generator must be {', '.join(BUILT_IN)}, {places.POOL}FOLDER, "
            f"{places.ICGAN}FOLDER or a folder with {WEIGHTS_FILE}, not {name!r}"
        )
    try:
        checkpoint = Checkpoint(safetensors.numpy.load(content := path.read_bytes()), str(path))
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    architecture = "instance64" if "conditions" in checkpoint else "plain32"
    return BUILT_IN[architecture](checkpoint), _digest([content])


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _checked(generator: Generator) -> Generator:
    if not isinstance(generator, Generator) or jax.tree_util.all_leaves([generator]):
        raise InputError(
            "a generator must be a pytree, such as an NNX module, with size, latent_size, "
            "conditions, prompt_sites and __call__"
        )
    latents = np.zeros((2, generator.latent_size), np.float32)
    shape = jax.eval_shape(lambda: generator(latents, zero_prompts(generator))).shape  # type: ignore[arg-type]
    if shape != (2, generator.size, generator.size, 3):
        raise InputError(f"for 2 latents, a generator of size {generator.size} gave shape {shape}")
    return generator
