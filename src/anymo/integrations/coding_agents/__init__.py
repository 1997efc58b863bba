"""Coding clients: connecting them, answering their hooks and importing their transcripts."""
