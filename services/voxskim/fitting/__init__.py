"""Offline fitting of the parameters that ship in the wheel."""
