"""From tables and files to statistics by group, and from results back to tables."""
