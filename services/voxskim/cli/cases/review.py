"""`voxskim review`: analysts' decisions on labels."""

from contextlib import suppress
from itertools import batched, takewhile
from typing import Annotated

import typer

from voxskim import v1
from voxskim.cli.cases.change_text import describe_change
from voxskim.cli.cases.command import (
    CsvOption,
    LimitOption,
    SpeakerNameArgument,
    create_command_group,
    register_command,
)
from voxskim.cli.cases.listing import (
    Columns,
    build_rows,
    format_count,
    print_list,
    print_record,
    print_stdout,
)
from voxskim.cli.cases.session import CaseSession
from voxskim.cli.cases.turns import wait_for_recording
from voxskim.cli.options import JsonFlag
from voxskim.cli.output import print_stderr
from voxskim.client import MAX_BATCH_SIZE
from voxskim.client.errors import NotFoundError
from voxskim.errors import UsageError, VoxskimError
from voxskim.formats.adaptation import describe_adaptation
from voxskim.formats.admissions import format_admission
from voxskim.formats.messages import format_enum_field, get_optional_field, parse_resource_id

app = create_command_group()
review_app = create_command_group(
    app, "review", "Confirm, reject and explain labels, and undo changes."
)

_TURN_KINDS = range(v1.Change.KIND_ASSIGN_TURNS, v1.Change.KIND_REANALYZE + 1)

_VoicesArgument = Annotated[
    list[int] | None,
    typer.Argument(metavar="VOICES", description="Voice numbers, as a search shows them."),
]
_OverruleFlag = Annotated[
    bool,
    typer.Option("--overrule", description="Also change labels that another user has reviewed."),
]


def _get_evidence_llr(candidate: v1.Candidate) -> float | None:
    return None if candidate.in_model else candidate.llr


_PROPOSAL_COLUMNS: Columns[v1.ListReviewQueueResponse.Item] = {
    "voice": lambda item: parse_resource_id(item.voice.name),
    "proposed": lambda item: item.voice.party,
    "llr": lambda item: _get_evidence_llr(item.candidate),
    "speech_seconds": lambda item: item.voice.speech_seconds,
    "recording": lambda item: parse_resource_id(item.voice.recording),
    "file": lambda item: item.metadata.file,
    "started_at": lambda item: item.metadata.start_time,
    "privileged": lambda item: item.privileged,
    "in_model": lambda item: item.candidate.in_model,
}
_POSSIBLE_MATCH_COLUMNS: Columns[v1.ListReviewQueueResponse.Item] = {
    "voice": _PROPOSAL_COLUMNS["voice"],
    "label": lambda item: item.voice.party,
    "possibly": lambda item: item.candidate.party,
} | {key: getter for key, getter in _PROPOSAL_COLUMNS.items() if key != "proposed"}
_CHANGE_COLUMNS: Columns[v1.Change] = {
    "change": lambda change: parse_resource_id(change.name),
    "kind": lambda change: format_enum_field(change, "kind"),
    "voices": lambda change: change.voice_count,
    "unknowns": lambda change: change.unknown_count or None,
    "author": lambda change: change.author,
    "made_at": lambda change: change.create_time,
    "undone": lambda change: change.undone,
    "details": describe_change,
}
_PROVENANCE_COLUMNS: Columns[v1.Provenance] = {
    "voice": lambda provenance: parse_resource_id(provenance.voice.name),
    "who": lambda provenance: provenance.voice.party,
    "label": lambda provenance: format_enum_field(provenance.voice, "state"),
    "llr": lambda provenance: get_optional_field(provenance.voice, "llr"),
    "possible_matches": lambda provenance: [
        match.party for match in provenance.voice.possible_matches
    ],
    "least_llr_proposed": lambda provenance: provenance.threshold,
    "recording_is_in_the_model": lambda provenance: provenance.in_model,
    "reviewer": lambda provenance: provenance.voice.reviewer,
    "reviewed_at": lambda provenance: provenance.voice.review_time,
    "turns_corrected_by": lambda provenance: provenance.turn_editors,
    "speech_seconds": lambda provenance: provenance.voice.speech_seconds,
    "snr_db": lambda provenance: provenance.voice.snr_db,
    "recording": lambda provenance: parse_resource_id(provenance.recording.name),
    "file": lambda provenance: provenance.recording.metadata.file,
    "file_sha256": lambda provenance: provenance.recording.sha256,
    "authority": lambda provenance: provenance.authority_reference,
    "released": lambda provenance: provenance.recording.admission.released,
    "privileged": lambda provenance: provenance.recording.privileged,
    "engine": lambda provenance: provenance.setup.engine,
    "method": lambda provenance: provenance.setup.method,
    "engine_digest": lambda provenance: provenance.setup.engine_digest,
    "fitted_sha256": lambda provenance: provenance.setup.fitted_sha256,
    "model_sha256": lambda provenance: provenance.model_sha256,
    "model_speech_seconds": lambda provenance: provenance.model_speech_seconds or None,
    "speakers": lambda provenance: provenance.speaker_count,
    "speaker_set_version": lambda provenance: provenance.speaker_set_version,
    "statistics_version": lambda provenance: provenance.adaptation.version or None,
    "statistics_sha256": lambda provenance: provenance.adaptation.sha256,
    "separation": lambda provenance: describe_adaptation(provenance.adaptation),
    "software_version": lambda provenance: provenance.software_version,
}
_CANDIDATE_COLUMNS: Columns[v1.Candidate] = {
    "candidate": lambda candidate: candidate.party,
    "llr": _get_evidence_llr,
    "in_model": lambda candidate: candidate.in_model,
}


@register_command(review_app, "list", is_export=True)
def list_proposals(
    case: CaseSession,
    display_name: Annotated[
        str | None, typer.Argument(metavar="NAME", description="Only this speaker's labels.")
    ] = None,
    strongest_first: Annotated[
        bool, typer.Option("--strongest", description="Highest LLR first.")
    ] = False,
    possible: Annotated[
        bool,
        typer.Option(
            "--possible", description="List the possible matches instead, highest LLR first."
        ),
    ] = False,
    limit: LimitOption = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List the proposed labels, lowest LLR first.

    A possible match is an unknown's voice with some evidence for a speaker, but too little for a
    label. Confirm or reject it like a proposed label.
    """
    speaker_name = case.resolve_speaker(display_name).name if display_name else ""
    queue = case.list_review_queue(
        speaker_name, strongest_first=strongest_first or possible, possible=possible
    )
    columns = _POSSIBLE_MATCH_COLUMNS if possible else _PROPOSAL_COLUMNS
    empty_message = f"No {'possible match' if possible else 'label'} awaits review."
    print_list(queue.iter_items(limit), columns, case.time_zone, as_json, csv_path, empty_message)
    if not possible and (possible_count := queue.get_page(page_size=1).possible_count):
        print_stderr(f"Possible matches that await review: {possible_count:,}. Add --possible.")


@register_command(review_app, "confirm", starts_jobs=True)
def confirm_labels(
    case: CaseSession,
    display_name: SpeakerNameArgument,
    voice_ids: _VoicesArgument = None,
    min_llr: Annotated[
        float | None,
        typer.Option(
            "--min-llr",
            metavar="LLR",
            description="Select NAME's proposals with at least this LLR.",
        ),
    ] = None,
    add_to_model: Annotated[
        bool, typer.Option("--add-to-model", description="Also add the voices to NAME's samples.")
    ] = False,
    overrule: _OverruleFlag = False,
) -> None:
    """Confirm voices as NAME. This corrects a label that proposed another speaker."""
    speaker = case.resolve_speaker(display_name)
    voices = _select_voices(case, speaker, voice_ids, min_llr, is_minimum=True)
    template = v1.Review(
        verdict=v1.Review.VERDICT_CONFIRM, speaker=speaker.name, add_to_model=add_to_model
    )
    _submit_reviews(case, voices, template, overrule, f"Confirmed as {speaker.display_name}")


@register_command(review_app, "reject", starts_jobs=True)
def reject_labels(
    case: CaseSession,
    display_name: SpeakerNameArgument,
    voice_ids: _VoicesArgument = None,
    max_llr: Annotated[
        float | None,
        typer.Option(
            "--max-llr", metavar="LLR", description="Select NAME's proposals with at most this LLR."
        ),
    ] = None,
    overrule: _OverruleFlag = False,
) -> None:
    """Reject NAME as the speaker of voices."""
    speaker = case.resolve_speaker(display_name)
    voices = _select_voices(case, speaker, voice_ids, max_llr, is_minimum=False)
    template = v1.Review(verdict=v1.Review.VERDICT_REJECT, speaker=speaker.name)
    _submit_reviews(case, voices, template, overrule, f"Rejected as {speaker.display_name}")


@register_command(review_app, "clear", starts_jobs=True)
def clear_reviews(
    case: CaseSession,
    voice_ids: Annotated[list[int], typer.Argument(metavar="VOICES")],
    overrule: _OverruleFlag = False,
) -> None:
    """Remove every decision on voices, so that they are labelled automatically again."""
    template = v1.Review(verdict=v1.Review.VERDICT_CLEAR)
    _submit_reviews(case, case.get_voices(voice_ids), template, overrule, "Cleared")


@register_command(review_app, "history", is_export=True)
def list_changes(
    case: CaseSession,
    limit: LimitOption = None,
    as_json: JsonFlag = False,
    csv_path: CsvOption = None,
) -> None:
    """List the changes that 'review undo' takes, newest first."""
    changes = case.list_changes().iter_items(limit)
    print_list(changes, _CHANGE_COLUMNS, case.time_zone, as_json, csv_path)


@register_command(review_app, "undo", starts_jobs=True)
def undo_change(
    case: CaseSession,
    change_id: Annotated[
        int, typer.Argument(metavar="CHANGE", description="A number from 'review history'.")
    ],
) -> None:
    """Undo a change: a review, a correction of turns, a merge, a split or any other."""
    change = case.undo_change(case.build_resource_name("changes", change_id))
    case.wait_for_relabelling()
    if change.kind in _TURN_KINDS and change.entries:
        with suppress(NotFoundError):  # its former turns match a privileged speaker
            wait_for_recording(case, change.entries[0].recording)
    extent = format_count(change.voice_count, "voice")
    if change.unknown_count:
        extent = format_count(change.unknown_count, "unknown")
    print_stdout(f"Took back change {change_id} ({format_enum_field(change, 'kind')}, {extent}).")


@register_command(review_app, "explain")
def explain_label(
    case: CaseSession,
    voice_id: Annotated[int, typer.Argument(metavar="VOICE")],
    as_json: JsonFlag = False,
) -> None:
    """Show the provenance of a voice's label, and the other candidates."""
    provenance = case.get_provenance(case.build_resource_name("voices", voice_id))
    candidates = case.get_candidates(provenance.recording.name).get(provenance.voice.name, [])
    candidate_rows = build_rows(candidates, _CANDIDATE_COLUMNS, case.time_zone)
    admission = format_admission(provenance.recording.admission, case.time_zone)
    columns = {**_PROVENANCE_COLUMNS, "admission": lambda _: admission}
    print_record(provenance, columns, case.time_zone, as_json, candidates=candidate_rows)


def _select_voices(
    case: CaseSession,
    speaker: v1.Speaker,
    voice_ids: list[int] | None,
    llr_limit: float | None,
    is_minimum: bool,
) -> list[v1.Voice]:
    """Return the voices of `voice_ids`, or else the proposals of `speaker` within `llr_limit`.

    A recording that is in the speaker's model has no LLR, so `llr_limit` never selects it.
    """
    if bool(voice_ids) == (llr_limit is not None):
        raise UsageError(f"Give either VOICES or {'--min-llr' if is_minimum else '--max-llr'}.")
    if llr_limit is None:
        return case.get_voices(voice_ids or ())

    def is_within_limit(voice: v1.Voice) -> bool:
        return voice.llr >= llr_limit if is_minimum else voice.llr <= llr_limit

    queue = case.list_review_queue(speaker.name, strongest_first=is_minimum)
    return list(
        takewhile(is_within_limit, (item.voice for item in queue if not item.voice.in_model))
    )


def _submit_reviews(
    case: CaseSession, voices: list[v1.Voice], template: v1.Review, overrule: bool, message: str
) -> None:
    """Apply the verdict of `template` to each of `voices`.

    An etag only detects changes since this command read the voice. The analyst may have looked
    much earlier, so another user's review also stops the command unless `overrule` is set.
    """
    if not voices:
        print_stdout("No proposal is within that LLR.")
    principal = case.client.get_caller().principal
    for voice in voices:
        if voice.reviewer not in ("", principal) and not overrule:
            voice_id = parse_resource_id(voice.name)
            raise VoxskimError(
                f"{voice.reviewer} has reviewed voice {voice_id}, so nothing was changed."
                f" See 'voxskim review explain {case.id} {voice_id}', or add --overrule."
            )
    for batch in batched(voices, MAX_BATCH_SIZE, strict=False):
        reviews = [v1.Review(voice=voice.name, etag=voice.etag) for voice in batch]
        for review in reviews:
            review.MergeFrom(template)
        change = case.review_labels(reviews).change
        case.report_change(change, f"{message}: {format_count(len(reviews), 'voice')}.")
