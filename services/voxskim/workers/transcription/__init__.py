"""The transcription service: from audio and voices to words."""
