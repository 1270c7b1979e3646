"""Splitting a recording into voices."""
