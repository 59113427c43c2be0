"""A user's own Flax module as a backbone."""

import dataclasses
import functools
import hashlib
import inspect
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx
from jaxtyping import Array, Float

from vpntk_jax.errors import InputError
from vpntk_jax.models.backbones.base import MODULE_PREFIX, Scaling, in_float32, quarters
from vpntk_jax.models.layers import Maps

Module: TypeAlias = nnx.Module | linen.Module

_USUAL_SIZES = (8, 16, 24, 28, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256, 299, 384, 448, 512)
_METHODS = ("stages", "features", "__call__")


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["variables"],
    meta_fields=["definition", "methods", "input_size", "channels"],
)
@dataclasses.dataclass(frozen=True)
class OwnBackbone:
    """A `Backbone`: the module as it was when loaded, which gets NHWC images in [−1, 1]."""

    variables: Any
    definition: Any  # NNX's graph, or the unbound Linen module.
    methods: tuple[str, ...]  # Those of `_METHODS` that it has.
    input_size: int
    channels: int

    @in_float32
    def stages(self, images: Maps) -> tuple[Maps, ...]:
        outputs = self._outputs(images, ("stages", "__call__", "features"))
        return quarters([_as_maps(x) for x in [x for x in outputs if x.ndim > 2] or outputs])

    @in_float32
    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        outputs = self._outputs(images, ("features", "stages", "__call__"))
        vectors = [x for x in outputs if x.ndim == 2]
        return vectors[-1] if vectors else _as_maps(outputs[-1]).mean(axis=(1, 2))

    def _outputs(self, images: Maps, preferred: tuple[str, ...]) -> list[Array]:
        method = next(name for name in preferred if name in self.methods)
        images = Scaling((0.5,) * self.channels, (0.5,) * self.channels)(images, self.input_size)
        if isinstance(self.definition, linen.Module):
            found = self.definition.apply(self.variables, images, method=method)
        else:
            found = getattr(nnx.merge(self.definition, self.variables, copy=True), method)(images)
        outputs = jax.tree.leaves(list(found.values()) if isinstance(found, Mapping) else found)
        shapes = [getattr(x, "shape", ()) for x in outputs]
        if not shapes or not all(_is_usable(shape, images.shape[0]) for shape in shapes):
            raise InputError(f"{method} gave shapes {shapes} for images of shape {images.shape}")
        return [x.astype(jnp.float32) for x in outputs]


def name_of(module: Module) -> str:
    return MODULE_PREFIX + type(module).__name__


def hash_of(module: Module) -> str:
    """SHA-256 of its arrays, with their names, types and shapes. Its code cannot be hashed."""
    digest = hashlib.sha256()
    variables = _split(module)[1]
    if isinstance(variables, nnx.State):
        variables = nnx.to_pure_dict(nnx.filter_state(variables, nnx.Not(nnx.RngState)))
    for path, leaf in jax.tree.leaves_with_path(variables):
        array, name = np.asarray(leaf), jax.tree_util.keystr(path, simple=True, separator="/")
        digest.update(f"{name} {array.dtype.name} {array.shape}\n".encode() + array.tobytes())
    return digest.hexdigest()


def sizes_near(module: Module, wanted: int) -> list[int]:
    """The input sizes to try: its `input_size` if it states one."""
    if isinstance(stated := getattr(module, "input_size", None), int):
        return [stated]
    return sorted({wanted, *_USUAL_SIZES}, key=lambda size: abs(math.log(size / wanted)))


def own_backbone(module: Module, sizes: Iterable[int]) -> OwnBackbone:
    """At the first of `sizes` that the module takes, in colour or else in grey."""
    # An attribute of such a name is often a width or a list of layers.
    methods = tuple(x for x in _METHODS if inspect.isfunction(getattr(type(module), x, None)))
    if not methods:
        raise InputError(f"{name_of(module)} needs one of the methods {', '.join(_METHODS)}")
    definition, variables = _split(module)
    errors = []
    for size in sizes:
        for channels in (3, 1):
            backbone = OwnBackbone(variables, definition, methods, size, channels)
            images = jax.ShapeDtypeStruct((2, size, size, 3), np.float32)
            try:
                jax.eval_shape(lambda b, x: (b.stages(x), b.features(x)), backbone, images)
            except Exception as error:  # The user's code may raise anything.
                errors.append((size, error))
            else:
                return backbone
    size, cause = errors[0]
    reason = str(cause).partition("\n")[0]
    raise InputError(
        f"{name_of(module)} must turn a batch of {size} px images, channels last, into vectors, "
        f"tokens or square maps, with no other argument and no randomness ({reason}); give it an "
        "`input_size` attribute if it needs another size"
    ) from cause


def _split(module: Module) -> tuple[Any, Any]:
    """A copy in inference mode: batch statistics would let one image move the others' features."""
    if isinstance(module, nnx.Module):
        module = nnx.clone(module)
        module.eval()
        return nnx.split(module)
    if module.scope is None:
        raise InputError(f"{name_of(module)} has no weights; give module.bind(variables)")
    return module.unbind()


def _is_usable(shape: tuple[int, ...], batch: int) -> bool:
    square = len(shape) == 4 and shape[1] == shape[2]
    return (square or len(shape) in (2, 3)) and shape[0] == batch and 0 not in shape[1:]


def _as_maps(output: Array) -> Maps:
    """A vector is a map of one place. Tokens are their last square number: a class token leads."""
    if output.ndim == 2:
        return output[:, None, None]
    if output.ndim == 3:
        side = math.isqrt(output.shape[1])
        return output[:, -(side**2) :].reshape(-1, side, side, output.shape[2])
    return output
