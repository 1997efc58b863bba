"""The anchor on an EVM chain. Everything here needs the `chain` extra."""
