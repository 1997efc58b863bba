"""Saved skills: their files, their templates, and how they come and go."""
