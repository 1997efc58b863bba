"""Reads the clients' transcripts, and a neutral format, with one small reader for each."""
