"""The job and RPC handlers for the `enroll` stage."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

from voxskim import v1
from voxskim.errors import TooLittleSpeechError
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.methods.fusion import FusionMethod
from voxskim.speech.engine import Engine
from voxskim.speech.method import Method
from voxskim.speech.serialization import deserialize_voices, serialize_speaker_model
from voxskim.speech.stages.enroll import build_speaker_model, select_enrollment_voices
from voxskim.speech.voice import SpeakerModel, Voice
from voxskim.workers.case_store import CaseObjectStore, load_shared_engine
from voxskim.workers.job_context import JobContext

_SPEAKERS_PER_BATCH = 64  # their frame features are in memory together


def handle_enroll_job(job: v1.Job, context: JobContext) -> v1.JobResult:
    """`context.map_function` gets one item per speaker and method, and needs no store access."""
    case_store = CaseObjectStore(context.store, job.engine, job.case_uid)
    fitted_bytes = case_store.get(job.engine.fitted_key)
    train = partial(_train_with_method, job.engine.name, job.engine.method, fitted_bytes)
    method_indices = range(len(_list_methods(case_store.engine)))
    enrolled = v1.Enrolled()
    for batch in batched(job.enroll.enrollments, _SPEAKERS_PER_BATCH, strict=False):
        selections = [_select_voices(enrollment.sources, case_store) for enrollment in batch]
        items = [(voices, index) for voices, _ in selections for index in method_indices]
        outcomes_by_speaker = batched(
            context.map_function(train, items), len(method_indices), strict=True
        )
        for enrollment, (_, positions_by_source), outcomes in zip(
            batch, selections, outcomes_by_speaker, strict=True
        ):
            problem = next((outcome for outcome in outcomes if isinstance(outcome, str)), "")
            if not problem:
                model = _combine_models(outcomes)
                case_store.put(enrollment.model_key, serialize_speaker_model(model))
            enrolled.models.add(
                selections=[
                    v1.Enrolled.Selection(positions=positions) for positions in positions_by_source
                ],
                problem=problem,
            )
    return v1.JobResult(job=job, enrolled=enrolled)


def train_model(request: v1.TrainModelRequest, store: ObjectStore) -> v1.TrainModelResponse:
    engine = CaseObjectStore(store, request.engine).engine
    try:
        model = build_speaker_model(deserialize_voices(request.voices), engine)
    except TooLittleSpeechError:
        return v1.TrainModelResponse()
    return v1.TrainModelResponse(model=serialize_speaker_model(model))


def _select_voices(
    sources: Sequence[v1.EnrollTask.Source], case_store: CaseObjectStore
) -> tuple[list[Voice], list[list[int]]]:
    """Return a speaker's voices, and their positions in each source."""
    voices_by_source = [case_store.read_voices(source.voices_key) for source in sources]
    candidates_by_source = [
        [voices[source.position]] if source.HasField("position") else voices
        for source, voices in zip(sources, voices_by_source, strict=True)
    ]
    masks = select_enrollment_voices(candidates_by_source, case_store.engine)
    positions_by_source = [
        [source.position]
        if source.HasField("position")
        else [position for position, is_selected in enumerate(mask) if is_selected]
        for source, mask in zip(sources, masks, strict=True)
    ]
    selected_voices = [
        voices[position]
        for voices, positions in zip(voices_by_source, positions_by_source, strict=True)
        for position in positions
    ]
    return selected_voices, positions_by_source


def _list_methods(engine: Engine) -> Sequence[Method]:
    return engine.method.members if isinstance(engine.method, FusionMethod) else [engine.method]


def _train_with_method(
    engine_name: str, method_name: str, fitted_bytes: bytes, item: tuple[Sequence[Voice], int]
) -> SpeakerModel | str:
    """Train on `item`, which is `(voices, method_index)`. Return the model or an error message."""
    engine = load_shared_engine(engine_name, method_name, fitted_bytes)
    voices, method_index = item
    method = _list_methods(engine)[method_index]
    try:
        return build_speaker_model(voices, replace(engine, method=method))
    except TooLittleSpeechError as error:
        return str(error)


def _combine_models(models: Sequence[SpeakerModel]) -> SpeakerModel:
    parameters = {name: array for model in models for name, array in model.parameters.items()}
    return replace(models[0], parameters=parameters)
