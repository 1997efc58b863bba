"""Turning text into terms, passages, definitions and dates."""
