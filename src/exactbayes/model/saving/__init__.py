"""A posterior as a versioned JSON file. docs/saving.md defines the format."""
