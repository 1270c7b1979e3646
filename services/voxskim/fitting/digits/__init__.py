"""Fitting the digit recognizer of caller verification."""
