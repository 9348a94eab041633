"""Regressions with up to 30 coefficients, and any model with three unknowns."""
