"""The training service: speakers' models and background fitting."""
