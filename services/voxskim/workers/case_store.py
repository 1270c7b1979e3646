"""The object store, restricted to the keys of one case."""

from collections.abc import Sequence
from typing import BinaryIO

from voxskim import v1
from voxskim.engines.registry import load_engine
from voxskim.errors import UsageError
from voxskim.infra.expiring_cache import expiring_cache
from voxskim.infra.storage.object_store import ObjectStore, validate_object_key
from voxskim.speech.engine import Engine
from voxskim.speech.scoring.statistics import CaseStatistics
from voxskim.speech.serialization import deserialize_speaker_model, deserialize_voices
from voxskim.speech.voice import SpeakerModel, Voice


class CaseObjectStore:
    def __init__(self, store: ObjectStore, engine_ref: v1.EngineRef, case_uid: str = "") -> None:
        """If `case_uid` is empty, take it from `engine_ref.fitted_key`."""
        self._store, self._engine_ref = store, engine_ref
        case_uid = case_uid or engine_ref.fitted_key.removeprefix("cases/").partition("/")[0]
        self._prefix = f"cases/{case_uid}/"

    def get(self, key: str) -> bytes:
        return self._store.get(self._validate_key(key))

    def open(self, key: str) -> BinaryIO:
        return self._store.open(self._validate_key(key))

    def put(self, key: str, data: bytes) -> None:
        self._store.put(self._validate_key(key), data)

    def read_voices(self, key: str) -> list[Voice]:
        return deserialize_voices(self.get(key))

    def read_models(self, keys: Sequence[str]) -> list[SpeakerModel]:
        return [_load_cached_model(self._store, self._validate_key(key)) for key in keys]

    @property
    def engine(self) -> Engine:
        """Without `fitted_key`, as in a comparison outside any case, use the bundled file."""
        engine_ref = self._engine_ref
        if engine_ref.fitted_key:
            fitted_key = self._validate_key(engine_ref.fitted_key)
            engine = _load_cached_engine(
                self._store, engine_ref.name, engine_ref.method, fitted_key
            )
        else:
            engine = load_shared_engine(engine_ref.name, engine_ref.method, None)
        if engine.digest != engine_ref.digest:
            raise UsageError(
                f"this version's {engine_ref.name} engine makes other voiceprints"
                " than the case has; move the case to it, or run the version that made them"
            )
        if not engine_ref.statistics_key:
            return engine
        statistics_key = self._validate_key(engine_ref.statistics_key)
        return _load_adapted_engine(self._store, engine, statistics_key)

    def _validate_key(self, key: str) -> str:
        try:
            if validate_object_key(key).startswith(self._prefix):
                return key
        except ValueError:
            pass
        raise UsageError("the job or request names an object outside its case")


@expiring_cache(max_size=8)
def load_shared_engine(name: str, method: str, fitted_bytes: bytes | None) -> Engine:
    """Most cases hold equal copies of the fitted parameters, and so share one engine."""
    return load_engine(name, method, fitted_bytes)


# These objects are immutable, so they are cached by key.
@expiring_cache(max_size=256)
def _load_cached_engine(store: ObjectStore, name: str, method: str, key: str) -> Engine:
    return load_shared_engine(name, method, store.get(key))


@expiring_cache(max_size=16)
def _load_adapted_engine(store: ObjectStore, engine: Engine, key: str) -> Engine:
    return engine.adapt_to_case(CaseStatistics.from_bytes(store.get(key)))


@expiring_cache(max_size=4096)
def _load_cached_model(store: ObjectStore, key: str) -> SpeakerModel:
    return deserialize_speaker_model(store.get(key))
