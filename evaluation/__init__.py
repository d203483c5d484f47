"""Measuring Wiremark."""
