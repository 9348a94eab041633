"""Distributions that have no formula, and are known by integration."""
