"""Where events are kept: SQLite on one machine, or PostgreSQL for a team."""
