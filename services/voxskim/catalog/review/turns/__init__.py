"""Corrections of who speaks when in a recording, and their undoing."""
