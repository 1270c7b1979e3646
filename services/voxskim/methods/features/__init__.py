"""The papers' signal processing: from samples to frames of features."""
