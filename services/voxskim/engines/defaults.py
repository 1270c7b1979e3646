"""Default engine names. This module imports nothing, so that `voxskim --help` can use it."""

DEFAULT_ENGINE = "neural"
OFFLINE_ENGINE = "classic"  # needs no model files
