"""The built-in agent: its providers, its tools and its loop."""
