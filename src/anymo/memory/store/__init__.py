"""One store of memory: its view in SQLite, its files and its writer. Private to `memory`."""
