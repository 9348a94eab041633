"""From a density that can only be evaluated to its mass: where it is, and how much."""
