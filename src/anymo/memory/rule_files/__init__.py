"""Coding clients' rule files, such as CLAUDE.md, read as one memory for each rule."""
