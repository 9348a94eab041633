"""Special functions, solvers and interpolation. Nothing here knows about models or tables."""
