"""Runs on top of the log: recording, replay, artifacts and conversations."""
