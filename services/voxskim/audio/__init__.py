"""Finding, decoding, storing and degrading audio. Decoded audio is at `SAMPLE_RATE`."""

SAMPLE_RATE = 8000
