import pytest

from vpntk_jax.data.sources.opening import open_images


@pytest.fixture(scope="session")
def said():
    """What the checks say of some data's files, as one text."""
    return lambda data, **options: "\n".join(map(str, open_images(data, **options).concerns()))
