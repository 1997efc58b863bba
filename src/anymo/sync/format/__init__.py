"""The bytes that sync stores: keys, sealed blobs and signed heads."""
