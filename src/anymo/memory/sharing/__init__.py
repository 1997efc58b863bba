"""Memory that is shared through git, as files under .agents/memory/."""
