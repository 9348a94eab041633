"""A likelihood in SymPy and in numbers: probes, scores, and the checks that it must pass."""
