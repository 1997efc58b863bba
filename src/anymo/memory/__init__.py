"""Reviewed memory: its items, their history, and their markdown files."""
