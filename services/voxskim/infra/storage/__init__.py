"""Object stores: a local directory, or S3."""
