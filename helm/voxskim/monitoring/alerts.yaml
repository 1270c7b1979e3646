# The chart replaces RELEASE with the release's labels, and adds VoxskimServiceDown for each
# component. docs/operations.md says what to do for each alert.
- alert: VoxskimDependencyDown
  expr: max by (component, dependency) (voxskim_dependency_up{RELEASE}) == 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "No replica of {{ $labels.component }} can use its {{ $labels.dependency }}."
- alert: VoxskimBacklogStalled
  expr: >-
    max by (service) (voxskim_backlog_jobs{RELEASE}) > 0 unless on (service) label_replace(
    sum by (stage) (increase(voxskim_stage_seconds_count{RELEASE}[15m])) > 0,
    "service", "$1", "stage", "(.+)")
  for: 45m
  labels: {severity: critical}
  annotations:
    summary: "{{ $value }} jobs wait for {{ $labels.service }}, which finishes none."
- alert: VoxskimBacklogGrowing
  expr: >-
    max by (service) (voxskim_backlog_jobs{RELEASE}) > 100 and
    max by (service) (deriv(voxskim_backlog_jobs{RELEASE}[30m])) > 0
  for: 2h
  labels: {severity: warning}
  annotations:
    summary: "Jobs come faster than {{ $labels.service }} does them."
- alert: VoxskimConsumerLag
  expr: sum by (topic) (voxskim_consumer_lag{RELEASE}) > 1000
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: "{{ $value }} messages wait in {{ $labels.topic }}."
# The first term covers a count that a new pod made before its first scrape.
- alert: VoxskimUpstreamEventsLost
  expr: >-
    sum by (topic) (
    (voxskim_skipped_offsets_total{RELEASE,topic=~".+[.]upstream[.].+"} unless
    voxskim_skipped_offsets_total{RELEASE} offset 1h) or
    increase(voxskim_skipped_offsets_total{RELEASE,topic=~".+[.]upstream[.].+"}[1h])) > 0
  labels: {severity: critical}
  annotations:
    summary: "Kafka deleted events of {{ $labels.topic }} before ingest read them."
- alert: VoxskimJobsFailing
  expr: >-
    sum by (stage) (increase(voxskim_failures_total{RELEASE}[30m])) > 5 and
    sum by (stage) (increase(voxskim_failures_total{RELEASE}[30m])) >
    sum by (stage) (increase(voxskim_stage_seconds_count{RELEASE}[30m])) / 5
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "Over a fifth of the attempts of {{ $labels.stage }} fail."
- alert: VoxskimLeasesExpiring
  expr: sum(increase(voxskim_requeued_jobs_total{RELEASE}[30m])) > 5
  labels: {severity: warning}
  annotations:
    summary: Workers stop answering in the middle of jobs.
- alert: VoxskimDeadLetters
  expr: sum(increase(voxskim_dead_letters_total{RELEASE}[1h])) > 0
  labels: {severity: warning}
  annotations:
    summary: A job gave up, or a message could not be handled.
- alert: VoxskimUpstreamRefused
  expr: >-
    sum by (reason) (increase(
    voxskim_upstream_events_total{RELEASE,reason!~"ADDED|UNCHANGED|UPDATED|HELD"}[30m])) > 0
  labels: {severity: warning}
  annotations:
    summary: "Upstream recordings are refused with {{ $labels.reason }}."
- alert: VoxskimApiErrors
  expr: >-
    sum(rate(voxskim_rpc_seconds_count{RELEASE,component="catalog",method!="ClaimJob",
    code=~"UNKNOWN|INTERNAL|UNAVAILABLE|DATA_LOSS"}[10m])) >
    sum(rate(voxskim_rpc_seconds_count{RELEASE,component="catalog",method!="ClaimJob"}[10m])) / 20
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: Over 5 % of API calls fail on the server's side.
- alert: VoxskimCallsFailing
  expr: >-
    sum(rate(voxskim_telephony_calls_total{RELEASE,result="error",reason!="hangup"}[10m])) >
    sum(rate(voxskim_telephony_calls_total{RELEASE}[10m])) / 10
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: Over a tenth of callers get an error in place of a verdict.
