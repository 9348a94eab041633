"""The ways to reduce rows to statistics: in memory, in batches, in SQL and on a cluster."""
