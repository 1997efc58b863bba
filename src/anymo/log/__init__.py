"""Events, their hash chain, replay, and the stores that keep them."""
