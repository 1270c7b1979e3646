"""Cluster mode: each service as a separate process, and the operators' commands."""
