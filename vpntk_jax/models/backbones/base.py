"""What both jobs need from a backbone."""

import dataclasses
import functools
import pathlib
from collections.abc import Callable, Sequence
from typing import ClassVar, ParamSpec, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from vpntk_jax.models.layers import Maps, resize

Output = TypeVar("Output")
Inputs = ParamSpec("Inputs")

MODULE_PREFIX = "module:"

_LUMA = (0.299, 0.587, 0.114)


class Backbone(Protocol):
    """A frozen pytree that treats every image alone: no batch statistics, no dropout.

    Images are square, in [−1, 1], with one or three channels, and of any size.
    """

    def stages(self, images: Maps) -> tuple[Maps, ...]:
        """Four feature maps, from shallow to deep."""
        ...

    def features(self, images: Maps) -> Float[Array, "batch feature"]:
        """One vector an image, for a linear head."""
        ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneIdentity:
    """Enough to load the same backbone again, and to refuse any other."""

    # A built-in name, a hub name, ./FOLDER without its parents, or module:CLASS.
    name: str = dataclasses.field(compare=False)
    input_size: int
    sha256: str
    revision: str | None = dataclasses.field(default=None, compare=False)  # A hub name's commit.

    # Files up to format 3 name a folder by its path. It is no field, so it is never written again.
    stored_path: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        for path in (pathlib.PurePosixPath(self.name), pathlib.PureWindowsPath(self.name)):
            if path.is_absolute():
                object.__setattr__(self, "stored_path", self.name)
                object.__setattr__(self, "name", folder_name(path))
                break

    def __str__(self) -> str:
        return f"{self.name} at {self.input_size} px with weights {self.sha256[:12]}"


def folder_name(folder: pathlib.PurePath) -> str:
    """What is published of a folder. The dot tells it from a built-in name and a hub name."""
    return f"./{folder.name}"


def in_float32(function: Callable[Inputs, Output]) -> Callable[Inputs, Output]:
    """A GPU or a TPU multiplies float32 with 10 or 7 bits by default, which would move a stored
    model's predictions. Gradients inherit the setting."""

    @functools.wraps(function)
    def exact(*args: Inputs.args, **kwargs: Inputs.kwargs) -> Output:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return exact


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Of each channel, from [0, 1] to what the backbone was trained on."""

    mean: tuple[float, ...]
    stddev: tuple[float, ...]

    @property
    def channels(self) -> int:
        return len(self.mean)

    def __call__(self, images: Maps, size: int) -> Maps:
        """Also resizes, and turns grey to colour or colour to grey."""
        if images.shape[-1] > self.channels:
            images = (images * jnp.array(_LUMA)).sum(axis=-1, keepdims=True)
        if images.shape[1:3] != (size, size):
            images = resize(images, size)
        return ((images + 1) / 2 - jnp.array(self.mean)) / jnp.array(self.stddev)


IMAGENET = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SIGNED = Scaling((0.5,) * 3, (0.5,) * 3)


def quarters(outputs: Sequence[Output]) -> tuple[Output, ...]:
    """The output at the end of each quarter of a model, however deep it is."""
    return tuple(outputs[(len(outputs) * quarter - 1) // 4] for quarter in range(1, 5))
