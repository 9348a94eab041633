"""Pictures of distributions and comparisons. Importing a module here loads Matplotlib."""
