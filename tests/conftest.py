import functools
import logging
import os
import pathlib
import tempfile
import types
from random import Random
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import vpntk_jax
from vpntk_jax.models.backbones.loading import NotDownloaded, load_backbone, write_random_weights
from vpntk_jax.models.backbones.origins import WEIGHTS, origin_of
from vpntk_jax.privacy import noise


def _keys_drawn_from(name):
    """The real sampler with repeatable keys, so that no test fails on an unlucky draw. Each test
    and fixture has a stream of its own, whatever ran before it."""
    keys = types.SimpleNamespace(randbits=Random(name).getrandbits)
    return mock.patch.object(noise, "secrets", keys)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if item.get_closest_marker("unseeded"):
        return (yield)
    with _keys_drawn_from(item.name):
        return (yield)


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """Each test's own default ledgers."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


def pytest_configure(config):
    session_state = tempfile.TemporaryDirectory()  # For the fixtures that outlast a test.
    config.add_cleanup(session_state.cleanup)
    os.environ["XDG_STATE_HOME"] = session_state.name
    config.pluginmanager.register(_SeededFixtures())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes whole files, and one takes all that need `finished_run`, so it is made once.
    Files that run a backbone go first, or one worker would end on them while the other idles."""

    def files_with(fixture):
        return {item.path for item in items if fixture in item.fixturenames}

    sharing, slow = files_with("finished_run"), files_with("pretrained")
    for item in items:
        group = "finished_run" if item.path in sharing else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (item.path not in sharing, item.path not in slow))


class _SeededFixtures:
    """A plugin, since a conftest's own hooks miss the fixtures of the whole session."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        with _keys_drawn_from(fixturedef.argname):
            return (yield)


@pytest.fixture(scope="session")
def pretrained():
    """Loads a backbone, or skips the test where its weights cannot be had."""

    def load(name, size):
        try:
            return load_backbone(name, size)
        except NotDownloaded as error:
            pytest.skip(str(error))

    return load


@pytest.fixture(scope="session")
def any_weights(tmp_path_factory):
    """For tests that must never skip: `weights=any_weights(name)` is None where the real weights
    can be had, and else a folder of random ones."""
    folder = tmp_path_factory.mktemp("random_weights")

    @functools.cache
    def weights(name="resnet18"):
        try:
            origin_of(name, None).file(WEIGHTS)
        except NotDownloaded:
            write_random_weights(name, folder)
            return folder
        return None

    return weights


@pytest.fixture(scope="session")
def any_backbone(any_weights):
    """As `pretrained`, with random weights in place of a skip."""
    return functools.cache(lambda name, size: load_backbone(name, size, any_weights(name)))


@pytest.fixture(scope="session")
def resnet(pretrained):
    return pretrained("resnet18", 32)[0]


@pytest.fixture(scope="session")
def shared():
    folder = pathlib.Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference files in ../shared are not on this machine")
    return folder


@pytest.fixture(scope="session")
def stripes():
    """150 small images and their labels: stripes that run across or down."""
    random = np.random.default_rng(0)
    labels = np.array(["across", "down"]).repeat(75)
    lines = random.integers(200, size=(150, 16, 1, 3)) + random.integers(56, size=(150, 16, 16, 3))
    lines[75:] = lines[75:].swapaxes(1, 2).copy()
    return lines.astype(np.uint8), labels


@pytest.fixture(scope="session")
def write_folder():
    def write(root, images, labels):
        for row, (image, label) in enumerate(zip(images, labels, strict=True)):
            (root / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / label / f"secret{row:03}.png")
        return root

    return write


@pytest.fixture(scope="session")
def write_dicom():
    """Writes grey `values`, one frame or several, with these tags."""
    import pydicom

    def write(path, values, photometric="MONOCHROME2", bits=None, **tags):
        data = pydicom.Dataset()
        data.SOPClassUID = pydicom.uid.CTImageStorage
        data.set_pixel_data(values, photometric, 8 * values.itemsize)
        data.BitsStored = bits or data.BitsStored
        data.HighBit = data.BitsStored - 1
        data.update(tags)
        path.parent.mkdir(parents=True, exist_ok=True)
        data.save_as(path, enforce_file_format=True)
        return path

    return write


@pytest.fixture(scope="session")
def photos(tmp_path_factory, write_folder, stripes):
    return write_folder(tmp_path_factory.mktemp("photos"), *stripes)


@pytest.fixture(scope="session")
def finished_terms(tmp_path_factory):
    """Those of `finished_run`, for a rerun. Its ledger can afford many more."""
    ledger = tmp_path_factory.mktemp("ledger") / "ledger.json"
    vpntk_jax.budget(ledger=ledger, total_epsilon=1000)
    return {"epsilon": 10, "classes": ["across", "down"], "ledger": ledger}


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, photos, resnet, finished_terms):
    """One whole run, at epsilon 10 with 12 steps. Tests must not change it."""
    out = tmp_path_factory.mktemp("run")
    vpntk_jax.synthesize(photos, out=out, steps=12, count=21, **finished_terms)
    return out


@pytest.fixture(scope="session")
def clusters():
    """Features of three classes, well apart and far from the origin."""
    random = np.random.default_rng(0)
    labels = np.arange(1500) % 3
    features = 2 + 3 * np.eye(24)[labels] + 0.5 * random.normal(size=(1500, 24))
    return features.astype(np.float32), np.array(["ant", "bee", "cat"])[labels]


@pytest.fixture(autouse=True)
def _forget_the_terminal():
    """The command line logs to the stream of the test that ran it, which is then closed."""
    yield
    logger = logging.getLogger("vpntk_jax")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(scope="session")
def scans():
    """600 grey images that share a layout: two dark lobes, moved a little. One class has a spot."""
    random = np.random.default_rng(0)
    down, across = np.indices((32, 32))[:, None] - 15.5 + random.normal(0, 1, (2, 600, 1, 1))
    lobes = np.hypot(down / 10, (np.abs(across) - 7) / 4) < 1
    spots = (np.hypot(down - 3, across - 7) < 3) * (np.arange(600) % 2)[:, None, None]
    levels = 200 - 140 * lobes + 140 * spots + random.normal(0, 8, (600, 32, 32))
    return levels.clip(0, 255).astype(np.uint8), np.array(["clear", "spot"] * 300)


@pytest.fixture(scope="session")
def shapes():
    """Rings and frames of many sizes and places. Class 0 has both, and class 1 only rings."""
    random = np.random.default_rng(0)
    centres, sizes = random.uniform(14, 17, (2, 600, 1, 1)), random.uniform(8, 13, (600, 1, 1))
    down, across = np.abs(np.indices((32, 32))[:, None] - centres) / sizes
    is_frame = (np.arange(600) % 4 == 0)[:, None, None]
    radii = np.where(is_frame, np.maximum(down, across), np.hypot(down, across))
    levels = 200 * np.exp(-(((radii - 1) / 0.15) ** 2)) + random.normal(20, 5, radii.shape)
    return levels.clip(0, 255).astype(np.uint8)
