from types import SimpleNamespace

import numpy as np

from voxskim.local.labels import VoiceLabeller
from voxskim.local.tasks import FileAnalysis
from voxskim.speech.voice import Turn, Voice, Voiceprint


class OneHotBackend:
    """A back end for which person N's voiceprint is the Nth unit vector."""

    def project_voiceprints(self, voiceprints):
        return np.array([voiceprint.vector for voiceprint in voiceprints])

    def compute_llrs(self, a, b):
        return 20 * a @ b.T - 10


def make_analysis(*voices):
    """Each voice is its person, its seconds of speech, and its LLR against the one speaker."""
    return FileAnalysis(
        60,
        None,
        [Voice((Turn(0, s),), 0, Voiceprint(np.eye(3)[person], s, 20)) for person, s, _ in voices],
        [None if llr is None else np.array([llr]) for _, _, llr in voices],
    )


def label_recordings(*analyses):
    engine = SimpleNamespace(backend=OneHotBackend(), is_adaptive=False)
    return VoiceLabeller(["known"]).label_recordings(analyses, engine)


def get_labels(*analyses):
    return [[voice.label for voice in voices] for voices in label_recordings(*analyses)]


def test_weak_evidence_is_a_possible_match_and_not_a_name():
    [voices] = label_recordings(make_analysis((0, 9, 8.0), (1, 9, 2.0), (2, 9, -3.0)))
    assert [(voice.label, voice.possible_matches) for voice in voices] == [
        ("known", ()),
        ("unknown-1", ("known",)),
        ("unknown-2", ()),
    ]


def test_unknown_numbers_are_consecutive_and_names_do_not_propagate_through_groups():
    assert get_labels(
        make_analysis((0, 9, 8.0), (1, 9, -8.0)),
        make_analysis(),
        make_analysis((2, 9, -8.0), (1, 9, -8.0), (0, 9, -1.0)),
    ) == [["known", "unknown-1"], [], ["unknown-2", "unknown-1", "unknown-3"]]


def test_voice_with_too_little_speech_is_not_linked():
    assert get_labels(
        make_analysis((1, 0.3, None), (1, 9, -8.0)), make_analysis((1, 0.3, None))
    ) == [
        ["too-little-speech-1", "unknown-1"],
        ["too-little-speech-2"],
    ]
