"""The worked steps of a derivation, as a reader sees them."""
