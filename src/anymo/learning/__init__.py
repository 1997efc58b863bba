"""Finds what is worth remembering in conversations, and proposes it."""
