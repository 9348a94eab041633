"""Named distributions with a density."""
