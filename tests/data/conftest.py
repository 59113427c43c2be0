import numpy as np
import pytest

from vpntk_jax.boundary.examples import private_data
from vpntk_jax.data.labels.classes import classes_of
from vpntk_jax.data.sources.opening import open_images


@pytest.fixture(scope="session")
def seen():
    """The pictures of some data at their full size, as arrays."""
    return lambda data, **options: list(map(np.asarray, open_images(data, **options).pictures()))


@pytest.fixture(scope="session")
def checked():
    """Data as a spend takes it, after the checks; by default with the classes that it has."""

    def check(data, classes=None, person_column=None, person_pattern=None, **options):
        source = open_images(data, person_column, **options)
        if classes is None and any(source.labels) and not source.classes_typed:
            classes = classes_of(source).names
        return private_data(source, classes, person_column, person_pattern).checked()

    return check
