"""The schema, typed rows and transactions, for SQLite and PostgreSQL."""
