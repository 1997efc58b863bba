"""Where memory's files are in a .anymo/."""

FOLDER = "memory"
PARTITIONS = ("agent", "user")
INDEX_FILE = "MEMORY.md"
