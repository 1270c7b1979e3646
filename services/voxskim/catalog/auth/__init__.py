"""The context of an RPC: request validation, authorization and row visibility."""
