"""From a prior as the user gave it to its update rule."""
