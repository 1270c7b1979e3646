"""Recordings: admission, holds, processing jobs, playback, notes and erasure."""
