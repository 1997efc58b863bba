"""Sources, passages, the index, the planner and the ranker."""
