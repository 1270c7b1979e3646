"""The features service: from audio to voices."""
