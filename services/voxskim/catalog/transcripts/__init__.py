"""Transcripts: requests, stored words, corrections, search by words and erasure."""
