"""Finding marks in text."""
