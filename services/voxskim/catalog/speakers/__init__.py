"""Speakers: names, samples, models, decisions on their voices, merging and erasure."""
