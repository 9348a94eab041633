"""The ways to a posterior. `choosing` picks one, and nothing else asks which it was."""
