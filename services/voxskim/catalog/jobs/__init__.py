"""The job queue: enqueueing, leasing and retrying jobs, and the stages of a recording."""
