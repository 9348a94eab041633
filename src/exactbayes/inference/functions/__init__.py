"""The distribution of a formula of the parameters."""
