"""Optional search by meaning: models, vectors and the embedding backlog."""
