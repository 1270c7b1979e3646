"""The one-to-one voice comparison, which `voxskim compare` and `CompareVoices` share."""
