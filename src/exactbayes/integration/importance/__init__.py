"""Integrals in three or more dimensions, by weighted quasi-random points."""
