"""From key columns to numbered groups."""
