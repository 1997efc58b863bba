"""Chooses the memory that an agent is given unasked, at each moment of its work."""
