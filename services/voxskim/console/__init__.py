"""The analyst's web app. It is a client of the gRPC API, and stores no data."""
