"""The names of the Kafka topics. A topic's consumer group has the same name."""

from collections.abc import Iterable
from dataclasses import dataclass

MAX_EVENT_BYTES = 1 << 20  # of an upstream event, uncompressed
MAX_MESSAGE_BYTES = 16 << 20  # a retraining job and its result list every sample of the case


@dataclass(frozen=True)
class TopicNames:
    prefix: str

    def get_job_topic(self, service: str, long_running: bool) -> str:
        """Long jobs have a separate topic, so that they do not delay short jobs."""
        return f"{self.prefix}.jobs.{service}{'.long' if long_running else ''}"

    def list_job_topics(self, services: Iterable[str]) -> list[str]:
        return [
            self.get_job_topic(service, long_running)
            for service in services
            for long_running in (False, True)
        ]

    @property
    def results(self) -> str:
        return f"{self.prefix}.results"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def upstream_group(self) -> str:
        return f"{self.prefix}.upstream"

    def get_upstream_topic(self, sender: str) -> str:
        return f"{self.upstream_group}.{sender}"

    def get_max_message_bytes(self, topic: str) -> int:
        return MAX_EVENT_BYTES if topic.startswith(self.upstream_group) else MAX_MESSAGE_BYTES

    def get_status_topic(self, sender: str) -> str:
        return f"{self.prefix}.status.{sender}"
