"""Anchors: the paths, symbols and scripts that an item cites, and whether they are still there."""
