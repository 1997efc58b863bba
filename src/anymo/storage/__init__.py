"""Connections, folders and durable writes."""
