"""Hierarchical models: each group is integrated out, which leaves a few hyperparameters."""
