"""Handing an agent to another operator."""
