"""The parts of the `transcribe` stage that do not depend on the recognition model."""
