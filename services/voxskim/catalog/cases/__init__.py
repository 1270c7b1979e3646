"""Cases: creation, grants, the authority, the engine setup, expiry and erasure."""
