"""Formulas typed by users: one parser, and what is done with its trees. Text is never run."""
