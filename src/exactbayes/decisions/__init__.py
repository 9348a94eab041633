"""Which group is best, by how much, and at what risk."""
