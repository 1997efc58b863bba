"""What keeps secrets out of storage and file access inside the workspace."""
