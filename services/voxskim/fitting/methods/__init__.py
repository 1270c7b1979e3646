"""Fitting the methods' detectors, cohorts and calibration trials on background speech."""
