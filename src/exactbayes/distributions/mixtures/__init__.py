"""Weighted sums of other distributions."""
