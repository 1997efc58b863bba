"""What a model is given, and how much of it."""
