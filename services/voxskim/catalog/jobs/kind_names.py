"""The names by which catalog code requests jobs. `workers.registry` describes each kind."""

DECODE = "decode"
ANALYZE = "analyze"
DESCRIBE = "describe"  # new voiceprints for a recording's existing turns, after an engine change
SCORE = "score"
SELECT = "select"  # the voiceprint of a sample that consists of time ranges
ENROLL = "enroll"
TRANSCRIBE = "transcribe"
RESCORE = "rescore"  # a block of recordings, after the speakers changed
