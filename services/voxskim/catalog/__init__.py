"""The catalog service: the only owner of the database. `service.Catalog` is its entry point."""
