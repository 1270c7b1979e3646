"""Analysts' work on labels: the review queue, unknowns, alerts and undo."""
