"""Calls made of Asterisk's voice prompts, for the demo and the tests. See CREDITS.md."""

from pathlib import Path

SAMPLE = Path(__file__).parent
