"""NoisyGD as pure maps: features, a linear head, its steps and its calibration."""
