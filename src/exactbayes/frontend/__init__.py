"""What people look at and type: plots, the report and the command."""
