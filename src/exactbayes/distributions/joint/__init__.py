"""Distributions of several numbers at once."""
