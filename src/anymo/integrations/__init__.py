"""Connects Anymo to other programs: MCP clients, coding agents and agent frameworks."""
