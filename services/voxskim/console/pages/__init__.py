"""Route handlers. Each module has the pages and form actions of one subject."""

from voxskim.console.pages import (
    audio,
    audit,
    cases,
    compare,
    disclosure,
    privilege,
    recording,
    review,
    search,
    speakers,
    transcript,
    turns,
    unknowns,
    uploads,
)

_MODULES = (
    cases,
    compare,
    search,
    disclosure,
    recording,
    transcript,
    turns,
    audio,
    uploads,
    speakers,
    unknowns,
    review,
    privilege,
    audit,
)
ROUTES = [route for module in _MODULES for route in module.routes]
