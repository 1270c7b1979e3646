"""Fitting an engine on a corpus of background speakers."""
