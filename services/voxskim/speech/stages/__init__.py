"""The pipeline stages, each a plain function over arrays."""
