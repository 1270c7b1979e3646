"""Phonetic classes of frames, predicted without a transcript."""

import numpy as np

from voxskim.methods.features.perceptron import compute_logits
from voxskim.speech.arrays import Arrays, Floats, Ints

# Semivowels count as vowels.
NARROW_PHONE_CLASSES = ("stops", "fricatives", "nasals", "vowels", "silences")
BROAD_PHONE_CLASSES = ("vowels", "non-vowels", "silences")
NARROW_TO_BROAD_CLASS = np.array([1, 1, 1, 0, 2])

_CONTEXT_OFFSET_FRAMES = np.array([-6, -3, 0, 3, 6])


def stack_context_frames(frames: Floats) -> Floats:
    """Return the classifier's input: each of a voice's ETSI `frames` with four context frames."""
    scaled = (frames - frames.mean(axis=0)) / (frames.std(axis=0) + 1e-6)
    context = scaled.take(
        np.arange(len(frames))[:, None] + _CONTEXT_OFFSET_FRAMES, axis=0, mode="clip"
    )
    return np.reshape(context, (len(frames), -1))


def predict_narrow_classes(frames: Floats, perceptron: Arrays) -> Ints:
    """Return each frame's index in `NARROW_PHONE_CLASSES`."""
    classes: Ints = compute_logits(perceptron, stack_context_frames(frames)).argmax(axis=1)
    return classes
