"""From the Fisher information to the Jeffreys priors."""
