"""`derive`: from a likelihood formula to a `Family` that shows its working."""
