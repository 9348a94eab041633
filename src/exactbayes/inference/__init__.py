"""The model notation, `fit` and `Posterior`."""
