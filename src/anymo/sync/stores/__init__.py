"""Places that hold ciphertext."""
