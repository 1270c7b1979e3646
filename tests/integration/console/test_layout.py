"""Every page fits a phone's width, and shows names in full."""

import re

import pytest
from playwright.sync_api import expect

from voxskim.client.case import CaseClient

LONG_NAMES = [f"Maria del Carmen Fernández de la Cruz {suffix}" for suffix in ("Ortega", "Ortiz")]

# Lists the visible elements that extend past the viewport, or whose content is clipped sideways.
LIST_OVERFLOWS_SCRIPT = """root => [...root.querySelectorAll(":not(svg *, thead *)")]
  .filter((element) => element.checkVisibility() && !element.closest(".visually-hidden, .skip"))
  .filter((element) => element.getBoundingClientRect().right > innerWidth + 1
    || element.matches(".card, .label, .person, bdi, dialog")
      && element.scrollWidth > element.clientWidth + 1)
  .map((element) => element.outerHTML.slice(0, 120))"""


@pytest.fixture(scope="module")
def case(deployment):
    case = CaseClient(deployment.client, deployment.create_full_case().removeprefix("cases/"))
    for speaker, name in zip(case.list_speakers(), LONG_NAMES, strict=False):
        case.update_speaker(speaker.name, speaker.etag, display_name=name)
    case.ignore_unknowns(max_recording_count=1)  # fills the list of changes
    return case


def test_every_page_and_dialog_fits_phone_width(page, case):
    page.set_viewport_size({"width": 360, "height": 740})
    pending_paths, visited_patterns = ["/", "/compare", f"/{case.name}"], set()
    overflows = []
    while pending_paths:
        path = pending_paths.pop()
        pattern = re.sub(r"\d+", "", path)
        if pattern in visited_patterns:
            continue
        visited_patterns.add(pattern)
        page.goto(path)
        page.locator("dialog, details").evaluate_all("all => all.forEach(one => one.open = true)")
        overflows += [(path, html) for html in page.locator("body").evaluate(LIST_OVERFLOWS_SCRIPT)]
        urls = page.locator("a:not([download])").evaluate_all(
            "links => links.map(link => link.getAttribute('href'))"
        )
        pending_paths += [
            url[url.index(f"/{case.name}") :]
            for url in urls
            if f"/{case.name}/" in url and not re.search(r"\?|#|/original|/export", url)
        ]
    assert overflows == []
    assert len(visited_patterns) >= 15


def test_similar_names_are_shown_in_full(page, case):
    for path, selector in [("", ".graph"), ("/recordings", ".calls"), ("/review", ".queue")]:
        page.goto(f"/{case.name}{path}")
        for name in LONG_NAMES:
            expect(page.locator(selector)).to_contain_text(name)
        assert page.locator(selector).evaluate(LIST_OVERFLOWS_SCRIPT) == []
