"""The engine registry, the model store, and network inference."""
