"""From the exponential-family form to the conjugate prior and its name."""
