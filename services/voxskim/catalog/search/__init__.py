"""Search, its exports, and a case's statistics. Every query goes through the caller's scope."""
