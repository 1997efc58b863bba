"""Memory as markdown: an item's file, a person's notes and the index file."""
