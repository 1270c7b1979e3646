"""Bundles and annotation files: what leaves a case, after privilege and redactions apply."""
