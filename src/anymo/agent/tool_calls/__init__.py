"""Carrying out a model's tool calls, with the owner's approval."""
