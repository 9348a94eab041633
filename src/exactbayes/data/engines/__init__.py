"""The ways to reduce rows to statistics: in NumPy or a compiled loop, here or on a cluster."""
