"""The ingest service: upstream events, and decoding."""
