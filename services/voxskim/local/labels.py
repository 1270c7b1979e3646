"""Label the voices of a batch of recordings."""

import itertools
from collections.abc import Iterable, Sequence

from voxskim.formats.speaker_names import format_too_little_speech_label, format_unknown_label
from voxskim.local.results import LabelKind, LabelledVoice
from voxskim.local.tasks import FileAnalysis
from voxskim.speech.arrays import Floats
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.backend import Backend
from voxskim.speech.stages.decide import decide_labels, decide_possible_matches
from voxskim.speech.stages.link import GroupIndex, link_recording
from voxskim.speech.voice import Voiceprint


def map_llrs_by_name(llrs: Floats | None, names: Sequence[str]) -> dict[str, float] | None:
    return None if llrs is None else dict(zip(names, llrs.tolist(), strict=True))


class VoiceLabeller:
    """Labels recordings one by one. Unknowns are numbered in order of first appearance."""

    def __init__(self, speaker_names: Sequence[str]) -> None:
        self._speaker_names = speaker_names
        self._group_voiceprints: dict[int, Voiceprint] = {}
        self._unknown_number_by_group_id: dict[int, int] = {}
        self._too_little_speech_numbers = itertools.count(1)

    def label_recordings(
        self, analyses: Iterable[FileAnalysis], engine: Engine
    ) -> list[tuple[LabelledVoice, ...]]:
        """`engine` gave the LLRs of `analyses`. Each call may pass a differently adapted one."""
        groups = _MemoryGroupStore(self._group_voiceprints, engine.backend)
        return [self._label_recording(analysis, groups, engine) for analysis in analyses]

    def _label_recording(
        self, analysis: FileAnalysis, groups: _MemoryGroupStore, engine: Engine
    ) -> tuple[LabelledVoice, ...]:
        llrs = [map_llrs_by_name(row, self._speaker_names) or {} for row in analysis.llrs]
        names = decide_labels(llrs, len(self._speaker_names), engine=engine)
        # Named voices are linked too, so that the groups do not depend on the naming decisions.
        scorable = [voice.voiceprint for voice in analysis.voices if voice.voiceprint.is_scorable]
        group_ids = iter(link_recording(scorable, groups.index, groups, engine.backend))
        labelled_voices = []
        for voice, voice_llrs, name in zip(analysis.voices, llrs, names, strict=True):
            group_id = next(group_ids) if voice.voiceprint.is_scorable else None
            kind, label = self._assign_label(name, group_id)
            matches = tuple(decide_possible_matches(voice_llrs, name))
            labelled_voices.append(
                LabelledVoice(kind, label, voice.turns, voice.channel, voice_llrs, matches)
            )
        return tuple(labelled_voices)

    def _assign_label(
        self, speaker_name: str | None, group_id: int | None
    ) -> tuple[LabelKind, str]:
        if group_id is None:
            number = next(self._too_little_speech_numbers)
            return "too-little-speech", format_too_little_speech_label(number)
        if speaker_name is None:
            numbers = self._unknown_number_by_group_id
            return "unknown", format_unknown_label(numbers.setdefault(group_id, len(numbers) + 1))
        return "speaker", speaker_name


class _MemoryGroupStore:
    """A `GroupStore` that keeps its `index` current."""

    def __init__(self, voiceprints: dict[int, Voiceprint], backend: Backend) -> None:
        """`voiceprints` holds the existing groups, and is updated in place."""
        self.index = GroupIndex()
        self._backend = backend
        self._voiceprints = voiceprints
        if voiceprints:
            rows = backend.project_voiceprints(list(voiceprints.values()))
            self.index.upsert_rows(list(voiceprints), rows)

    def create_group(self) -> int:
        return len(self._voiceprints)

    def get_voiceprint(self, group_id: int) -> Voiceprint | None:
        return self._voiceprints.get(group_id)

    def set_voiceprint(self, group_id: int, voiceprint: Voiceprint) -> None:
        self._voiceprints[group_id] = voiceprint
        self.index.upsert_rows([group_id], self._backend.project_voiceprints([voiceprint]))
