"""One source's SQLite index: its tables, its upkeep and finding candidates in it."""
