"""Fitting, eliciting and checking a prior."""
