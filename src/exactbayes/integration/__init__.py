"""Posteriors with no closed form: batched, nested quadrature that first tests for finite mass."""
