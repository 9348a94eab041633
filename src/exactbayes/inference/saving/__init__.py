"""A posterior as a versioned JSON file. docs/saved-format.md defines the format."""
