"""What follows from a formula. SymPy only displays it, and `fit` never loads SymPy."""
