"""The memory and history of an application's users, each apart from all else."""
