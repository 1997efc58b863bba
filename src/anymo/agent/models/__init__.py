"""Talking to a model: messages, providers and failover."""
