"""The priors that update in closed form."""
