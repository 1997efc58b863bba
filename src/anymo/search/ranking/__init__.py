"""Pure functions that score, merge and explain candidates."""
