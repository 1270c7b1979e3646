"""The resources that a job handler receives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from voxskim.infra.storage.object_store import ObjectStore

type MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class JobContext:
    store: ObjectStore
    map_function: MapFunction  # may run its items in other processes or on other machines
    core_count: int  # the cores that the job may use in its process
