"""Fronts for other programs."""
