"""How a holdout is read, given the data's options."""

from vpntk_jax.core.dataset import Reading
from vpntk_jax.disk import storage
from vpntk_jax.errors import InputError


def holdout_reading(reading: Reading, holdout: object, labels: storage.PathLike | None) -> Reading:
    """The data's options, with the held-out images' own table in place of the data's."""
    if holdout is None and labels is not None:
        raise InputError("--holdout_labels is the label table of --holdout, which is missing")
    if holdout is not None and reading.get("labels") and labels is None:
        raise InputError("with --labels, name the held-out images' table with --holdout_labels")
    return {**reading, "labels": labels, "split": None}
