"""Voiceprints, the back end, calibration and thresholds."""
