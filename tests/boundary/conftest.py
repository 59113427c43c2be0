import numpy as np
import pytest

from vpntk_jax.privacy.accountant import GaussianMechanism


@pytest.fixture
def replayed(monkeypatch):
    """A second run is handed the first one's noised outputs, as adaptive composition supposes.
    Gives those by name, and how far each sum then moved, as a share of its sensitivity."""
    outputs, moved, add_noise = {}, {}, GaussianMechanism.__call__

    def spy(mechanism, total):
        name = mechanism.spend.name
        if name in outputs:
            assert outputs[name][0] == mechanism.spend
            moved[name] = np.linalg.norm(total - outputs[name][1]) / mechanism.spend.sensitivity
        answer = mechanism.spend, total.copy(), add_noise(mechanism, total)
        return outputs.setdefault(name, answer)[2]

    monkeypatch.setattr(GaussianMechanism, "__call__", spy)
    return outputs, moved
