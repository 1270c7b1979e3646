"""Evaluates an engine on labelled audio, and adapts it. Requires the `evaluate` extra."""
