"""Memory: items that agents propose and the owner approves. `component.py` leads to the rest."""
