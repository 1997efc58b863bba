"""Finds Anymo's public surface by using it, as the lines of tests/surface.txt."""
