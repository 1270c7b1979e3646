"""Synchronous calls to the worker services, for work that cannot wait in the queue."""

from typing import Protocol

from voxskim import v1


class WorkerClient(Protocol):
    """A method raises VoxskimError for bad input, and OSError or RpcError for an outage."""

    def decode_clip(self, request: v1.DecodeClipRequest, /) -> v1.DecodeClipResponse: ...

    def analyze_clip(self, request: v1.AnalyzeClipRequest, /) -> v1.AnalyzeClipResponse: ...

    def train_model(self, request: v1.TrainModelRequest, /) -> v1.TrainModelResponse: ...

    def score_voices(self, request: v1.ScoreVoicesRequest, /) -> v1.ScoreVoicesResponse: ...
