"""Tool specs, and where they come from: Anymo itself, MCP servers and plugins."""
