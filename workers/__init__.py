"""Celery workers and the dispatcher that wakes them."""
