# The dashboard's panels, three to a row. The chart replaces RELEASE with the release's labels.
- title: Jobs waiting or running
  expr: max by (service) (voxskim_backlog_jobs{RELEASE})
  legend: "{{service}}"
  unit: short
- title: Hours of audio an hour
  expr: sum by (stage) (rate(voxskim_audio_seconds_total{RELEASE,stage=~"ingest|features|transcription"}[5m]))
  legend: "{{stage}}"
  unit: short
- title: Time of a job, 95th percentile
  expr: histogram_quantile(0.95, sum by (stage, le) (rate(voxskim_stage_seconds_bucket{RELEASE}[5m])))
  legend: "{{stage}}"
  unit: s
- title: Consumer lag
  expr: sum by (topic) (voxskim_consumer_lag{RELEASE})
  legend: "{{topic}}"
  unit: short
- title: Upstream events
  expr: sum by (reason) (rate(voxskim_upstream_events_total{RELEASE}[5m]))
  legend: "{{reason}}"
  unit: ops
- title: Failed attempts in an hour
  expr: sum by (stage, outcome) (increase(voxskim_failures_total{RELEASE}[1h]))
  legend: "{{stage}}, {{outcome}}"
  unit: short
- title: API calls
  expr: sum by (code) (rate(voxskim_rpc_seconds_count{RELEASE,component="catalog",method!="ClaimJob"}[5m]))
  legend: "{{code}}"
  unit: reqps
- title: Time of an API call, 95th percentile
  expr: >-
    histogram_quantile(0.95, sum by (method, le) (rate(
    voxskim_rpc_seconds_bucket{RELEASE,component="catalog",method!~"ClaimJob|WatchAlerts"}[5m])))
  legend: "{{method}}"
  unit: s
- title: Dead letters in an hour
  expr: sum by (component) (increase(voxskim_dead_letters_total{RELEASE}[1h]))
  legend: "{{component}}"
  unit: short
- title: Replicas that answer
  expr: sum by (component) (up{RELEASE})
  legend: "{{component}}"
  unit: short
- title: Replicas that cannot use a dependency
  expr: sum by (dependency) (1 - voxskim_dependency_up{RELEASE})
  legend: "{{dependency}}"
  unit: short
- title: Leases that ran out in an hour
  expr: sum(increase(voxskim_requeued_jobs_total{RELEASE}[1h]))
  legend: leases
  unit: short
- title: Callers' results
  expr: sum by (action, result) (rate(voxskim_telephony_calls_total{RELEASE}[5m]))
  legend: "{{action}}, {{result}}"
  unit: ops
- title: Calls under way
  expr: sum(voxskim_telephony_active_calls{RELEASE})
  legend: calls
  unit: short
- title: Time to a verdict, 95th percentile
  expr: histogram_quantile(0.95, sum by (le) (rate(voxskim_telephony_verdict_seconds_bucket{RELEASE}[5m])))
  legend: verdict
  unit: s
