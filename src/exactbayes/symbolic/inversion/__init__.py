"""The closed forms of a CDF and its inverse."""
