"""Readers of files that are more than plain text: PDF, Office, notebooks and JSON."""
