"""Array functions from samples to voices, scores and labels. Nothing here does I/O."""
