"""What an experiment will do before it is run: its power, its false winners and its size."""
