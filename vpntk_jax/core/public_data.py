"""Public examples as plain arrays, for benchmarks, pools and pretraining."""

import copy
from collections.abc import Sequence
from typing import Self, Unpack

import numpy as np
from jaxtyping import Float, Int, UInt8
from numpy.typing import ArrayLike

from vpntk_jax.classifier.extractor import Extractor
from vpntk_jax.data.base import ImageSource
from vpntk_jax.data.batches import all_pixels
from vpntk_jax.data.labels.classes import classes_of, present
from vpntk_jax.data.labels.persons import persons_of
from vpntk_jax.data.reading import Reading
from vpntk_jax.data.sources.features import open_source
from vpntk_jax.data.sources.opening import Data
from vpntk_jax.errors import InputError, listed, require_choice, require_integer
from vpntk_jax.models.backbones.loading import Choice, Weights, load_backbone

_MOST_SIZE = 1024


class PublicData:
    """Examples that need no protection, and get none: it gives their labels and pixels as they are.

    Sensitive examples belong in a `Dataset`. Examples without a label are left out, unless none
    has one.

    Args:
      data: images or features, in any form that `open_dataset` takes.
      classes: the classes to keep; by default all that the data has.
      person_column: names each example's person, as for `open_dataset`.
      person_pattern: the same, by file names.
      usual_split: of data that comes with splits, such as CelebA, unless `split` names one.
      **reading: how to read `data`; see docs/data.md.
    """

    classes: tuple[str, ...]
    labels: Int[np.ndarray, "example *class"]  # An index, or with several labels, a row of 0 and 1.
    persons: np.ndarray | None

    def __init__(
        self,
        data: Data,
        *,
        classes: Sequence[str] | None = None,
        person_column: str | None = None,
        person_pattern: str | None = None,
        usual_split: str = "train",
        **reading: Unpack[Reading],
    ):
        source = open_source(
            data, person_column, usual_split, person_pattern=person_pattern, **reading
        )
        chosen, named = (
            classes_of(source, classes, unlabelled=True),
            person_pattern or source.persons,
        )
        self._source, self.classes, self.labels = (
            source,
            chosen.names,
            chosen.indices(source.labels),
        )
        self.persons = (
            np.array(persons_of(source, person_column, person_pattern)) if named else None
        )
        kept = present(self.labels)
        if reading.get("skip_unreadable") and isinstance(source, ImageSource):
            source.check()
            kept &= source.decoder.looks(source.rows)["readable"]
        self._narrow(np.flatnonzero(kept))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: ArrayLike) -> Self:
        """The examples at these indices, or under this mask. It decodes nothing."""
        part = copy.copy(self)
        part._narrow(np.arange(len(self))[np.asarray(rows)])
        return part

    def sample(self, count: int, seed: int = 0) -> Self:
        """At most `count` examples at random, in their order."""
        require_integer("count", count, 1, 10**9)
        return self.take(np.random.default_rng(seed).permutation(len(self)) < count)

    def pixels(self, size: int, channels: int = 3) -> UInt8[np.ndarray, "image size size channel"]:
        """All in memory, as a release would see them."""
        require_integer("size", size, 1, _MOST_SIZE)
        require_choice("channels", channels, (1, 3))
        images = self._images(size, channels)
        return all_pixels(images, np.zeros(len(self)), size=size, channels=channels).pixels

    def features(
        self, backbone: Choice | None = None, input_size: int | None = None, weights: Weights = None
    ) -> Float[np.ndarray, "example feature"]:
        """A backbone's one pooled vector for each image; or with no backbone, a file's features."""
        if backbone is None:
            if isinstance(self._source, ImageSource):
                raise InputError("the data holds images, and features need a backbone")
            return self._source.features
        extractor = Extractor(*load_backbone(backbone, input_size, weights))
        images = self._images(extractor.known.input_size, 3)
        return extractor.extract(images, np.zeros(len(self), np.int32))[0]

    def _narrow(self, rows: np.ndarray) -> None:
        if not len(rows):
            raise InputError("no example is left")
        self._source, self.labels = self._source.subset(rows), self.labels[rows]
        self.persons = None if self.persons is None else self.persons[rows]

    def _images(self, size: int, channels: int) -> ImageSource:
        """All of them readable, so that each row is its label's."""
        if not isinstance(source := self._source, ImageSource):
            raise InputError("the data holds features, and this needs images")
        source.keep((size, channels))
        source.check()
        if len(lost := np.flatnonzero(~source.decoder.looks(source.rows)["readable"])):
            names = listed([source.names[row] for row in lost.tolist()])
            raise InputError(f"unreadable images: {names}; mend them or pass --skip_unreadable")
        return source
