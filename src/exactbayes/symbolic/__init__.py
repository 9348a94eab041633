"""Closed forms found with SymPy: bounded in time, and checked numerically before they are shown."""
