"""Marking text while a language model writes it."""
