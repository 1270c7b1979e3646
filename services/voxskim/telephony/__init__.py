"""Caller verification for Asterisk: a FastAGI server, and a client of the catalog."""
