"""All that needs the `chain` extra, apart from the 0G store."""
