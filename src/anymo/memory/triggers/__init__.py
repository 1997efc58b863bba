"""What brings a memory unasked: how triggers are checked, looked up and matched."""
