"""`AsyncWorkspace`: the synchronous core's own calls, awaited while a thread runs them."""
