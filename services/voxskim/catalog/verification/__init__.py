"""Caller verification: immediate enrollment, and accepting or rejecting an identity claim."""
