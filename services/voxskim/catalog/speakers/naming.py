"""Uniqueness of speakers' names in a case, under the rules of `formats.speaker_names`."""

import itertools

import sqlalchemy as sa

from voxskim.audio.discovery import fold_name
from voxskim.catalog.audit.chain import append_system_audit_entry
from voxskim.catalog.auth.scope import AccessScope
from voxskim.catalog.db.rows import Condition
from voxskim.catalog.db.tables import SpeakerRow, speakers
from voxskim.catalog.errors import AlreadyExistsError
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.speaker_names import (
    get_collision_key,
    normalize_speaker_name,
    validate_speaker_name,
)

_MAX_RENAMED_PREFIX_LENGTH = 200  # leaves room for the suffix "(privileged N)"


def build_speaker_name_filter(name: str) -> Condition:
    """Match the speaker whose name equals `name`, ignoring letter case and spacing."""
    return speakers.c.folded_name == fold_name(normalize_speaker_name(name))


def _build_collision_filter(name: str) -> Condition:
    """Match the speakers with the collision key of `name`. A format 1 case may have several."""
    # The only whitespace in a folded name is the space, so this is its collision key.
    stored_key = sa.func.replace(speakers.c.folded_name, " ", "_")
    return stored_key == get_collision_key(normalize_speaker_name(name))


def validate_new_speaker_name(repository: CaseRepository, name: str, speaker_id: int = 0) -> str:
    """Return the normalized `name`. Raise if it collides with any speaker but `speaker_id`."""
    name = validate_speaker_name(name)
    if repository.has_rows(speakers, _build_collision_filter(name), speakers.c.id != speaker_id):
        # The other speaker may be hidden from the caller, so the message does not quote its name.
        raise AlreadyExistsError(
            f"The name {name!r} is taken. Names that differ only in letter case, spacing or"
            " underscores for spaces count as the same name."
        )
    return name


def build_speaker_name_columns(
    repository: CaseRepository, name: str, speaker: SpeakerRow | None = None
) -> dict[str, object]:
    """Validate `name` for a new speaker, or as the new name of `speaker`. Return its columns."""
    if speaker and fold_name(name) == speaker.folded_name:
        name = validate_speaker_name(name)  # adds no collision to those of a format 1 case
    else:
        name = validate_new_speaker_name(repository, name, speaker.id if speaker else 0)
    former_names = sorted({*speaker.former_names, speaker.display_name}) if speaker else []
    return {"display_name": name, "folded_name": fold_name(name), "former_names": former_names}


def rename_conflicting_hidden_speakers(scope: AccessScope, name: str) -> None:
    """Rename hidden speakers that collide with `name`, because a refusal would reveal them."""
    repository = scope.repository
    for speaker in repository.list_rows(speakers, _build_collision_filter(name)):
        if scope.has_rows(speakers, speakers.c.id == speaker.id):
            continue
        prefix = speaker.display_name[:_MAX_RENAMED_PREFIX_LENGTH]
        candidates = (f"{prefix} (privileged {number})" for number in itertools.count(1))
        new_name = next(
            candidate
            for candidate in candidates
            if not repository.has_rows(speakers, _build_collision_filter(candidate))
        )
        repository.update_rows(
            speakers,
            speakers.c.id == speaker.id,
            revision=speaker.revision + 1,
            **build_speaker_name_columns(repository, new_name, speaker),
        )
        append_system_audit_entry(repository, "RenamePrivilegedSpeaker", f"speakers/{speaker.id}")
