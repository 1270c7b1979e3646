"""Tombstones, legal hold, purging erased data, and the backup of a case's safeguards."""
