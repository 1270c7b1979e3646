"""Whisper on CTranslate2. This module imports nothing, so that `voxskim --help` can use it."""

DEFAULT_MODEL = "small"  # the largest that runs several times faster than real time on one core
