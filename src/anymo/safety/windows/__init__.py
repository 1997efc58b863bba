"""Starts programs on Windows, which has no process groups and no list of arguments."""
