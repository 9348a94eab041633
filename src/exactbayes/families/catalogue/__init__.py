"""The families that the model notation can name. Every module here is loaded."""
