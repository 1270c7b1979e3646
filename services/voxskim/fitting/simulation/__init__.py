"""Simulated clips and calls for fitting."""
