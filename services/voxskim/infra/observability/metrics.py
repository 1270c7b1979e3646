"""Every Prometheus metric. No label holds case data."""

from prometheus_client import Counter, Gauge, Histogram

_DURATION_BUCKETS_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)

STAGE_SECONDS = Histogram(
    "voxskim_stage_seconds",
    "Time that a worker spent on a job.",
    ["stage"],
    buckets=_DURATION_BUCKETS_SECONDS,
)
AUDIO_SECONDS = Counter("voxskim_audio_seconds", "Audio that a stage has processed.", ["stage"])
JOB_FAILURES = Counter(
    "voxskim_failures", "Failed attempts, final or retried.", ["stage", "outcome"]
)
DEAD_LETTERS = Counter("voxskim_dead_letters", "Messages sent to the dead-letter topic.")
CONSUMER_LAG = Gauge(
    "voxskim_consumer_lag", "Messages not yet handled in this replica's partitions.", ["topic"]
)
SKIPPED_OFFSETS = Counter(
    "voxskim_skipped_offsets", "Offsets that Kafka deleted before they were handled.", ["topic"]
)
BACKLOG_JOBS = Gauge("voxskim_backlog_jobs", "Jobs that are waiting or running.", ["service"])
REQUEUED_JOBS = Counter("voxskim_requeued_jobs", "Jobs whose lease expired.")
UPSTREAM_EVENTS = Counter("voxskim_upstream_events", "Upstream events answered.", ["reason"])
RPC_SECONDS = Histogram(
    "voxskim_rpc_seconds",
    "Time to answer an RPC.",
    ["method", "code"],
    buckets=_DURATION_BUCKETS_SECONDS,
)
DEPENDENCY_UP = Gauge(
    "voxskim_dependency_up", "Whether a dependency passed its last check.", ["dependency"]
)
TELEPHONY_CALLS = Counter(
    "voxskim_telephony_calls", "Calls that have ended.", ["action", "result", "reason"]
)
TELEPHONY_ACTIVE_CALLS = Gauge("voxskim_telephony_active_calls", "Calls in progress.")
VERDICT_SECONDS = Histogram(
    "voxskim_telephony_verdict_seconds",
    "Time from the end of an utterance to its verdict.",
    buckets=_DURATION_BUCKETS_SECONDS,
)
