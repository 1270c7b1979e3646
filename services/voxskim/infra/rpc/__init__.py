"""gRPC servers, channels and authentication."""
