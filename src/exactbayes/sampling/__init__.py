"""Distributions from a density or a CDF that the user supplies."""
