"""Encrypted sync, the anchor on a chain, and handing an agent over."""
