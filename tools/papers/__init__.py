"""The five papers' experiments, repeated on a directory of speech. See `docs/papers.md`."""
