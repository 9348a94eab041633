"""Distributions to and from SciPy."""
