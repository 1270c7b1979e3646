"""The errors that a user can act on."""


class VoxskimError(Exception):
    """Its message names the cause and, where there is one, the remedy."""


class UsageError(VoxskimError):
    """An argument or a setting is wrong, so nothing was done."""


class UnreadableAudioError(VoxskimError):
    """A file holds no audio that can be decoded, or is past a limit."""


class TooLittleSpeechError(VoxskimError):
    """There is not enough speech to model a speaker."""


class ModelsUnavailableError(VoxskimError):
    """The neural models are neither on this machine nor reachable."""
