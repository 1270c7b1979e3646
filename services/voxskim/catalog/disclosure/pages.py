"""A bundle's HTML pages, which load nothing from outside the bundle."""

from collections.abc import Iterator
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import jinja2

from voxskim.formats.exports import escape_control_characters, format_duration
from voxskim.formats.html_templates import create_template_environment
from voxskim.formats.transcripts import list_transcript_cues

STATIC_DIRECTORY = Path(__file__).with_name("static")

_FRAGMENTS_PER_CHUNK = 2000


def render_page(template_name: str, **variables: Any) -> Iterator[bytes]:
    """Yield the page in chunks. A variable may be an iterator, which is read as the page is."""
    fragments = _load_environment().get_template(template_name).generate(variables)
    for batch in batched(fragments, _FRAGMENTS_PER_CHUNK, strict=False):
        yield "".join(batch).encode()


@cache
def _load_environment() -> jinja2.Environment:
    environment = create_template_environment("voxskim.catalog.disclosure")
    environment.filters.update(
        escape_control_characters=escape_control_characters,
        format_duration=format_duration,
        list_transcript_cues=list_transcript_cues,
    )
    return environment
