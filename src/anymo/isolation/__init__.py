"""Workers that cannot spoil the workspace: overlays, merges and worktrees."""
