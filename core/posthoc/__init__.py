"""Marking existing text by replacing words."""
