"""Compiled loops. Importing one loads Numba, so only large jobs do."""
