"""A filter form shows the conditions that the page applies, and keeps rejected input."""

import re

import pytest
from playwright.sync_api import expect
from tests.integration.console.browser_helpers import drop_paths, get_button, wait_until_idle

from voxskim.sample import SAMPLE


def test_form_matches_results_after_back(page, shared_case_name):
    files, text_field = page.locator(".calls .file"), page.get_by_label("In a note")
    speaker_select = page.get_by_role("combobox", name="With all of").first
    page.goto(f"/{shared_case_name}/recordings")
    speaker_select.select_option(label="core-it")
    get_button(page, "Search").click()
    expect(files).to_have_count(2)

    page.get_by_label("From").fill("2030-01-01")  # never submitted
    text_field.fill("ferry")
    files.first.click()
    page.wait_for_url("**/recordings/*")
    page.go_back()
    expect(files).to_have_count(2)
    expect(speaker_select.locator(":checked")).to_have_text("core-it")
    expect(page.get_by_label("From")).to_have_value("")
    expect(text_field).to_have_value("")

    page.go_back()
    expect(files).to_have_count(5)
    expect(speaker_select).to_have_value("")


def test_dropped_clip_is_searched_for_again_after_back(page, shared_case_name):
    clip_field, scores = page.get_by_label("With the voice in a clip"), page.locator("b.llr")
    page.goto(f"/{shared_case_name}/recordings")
    page.get_by_text("More conditions").click()
    clip_field.evaluate("input => input.scrollIntoView({block: 'center'})")
    box = clip_field.bounding_box()
    drop_paths(page, SAMPLE / "probes/core-ru.wav", x=box["x"] + 5, y=box["y"] + 5)
    expect(clip_field).to_have_value(re.compile("core-ru.wav"))
    expect(page.get_by_role("dialog")).to_have_count(0)
    get_button(page, "Search").click()
    expect(scores.first).to_contain_text("clip +")
    search_url, expected_scores = page.url, scores.all_inner_texts()

    page.locator(".calls .file").first.click()
    page.wait_for_url("**/recordings/*")
    page.go_back()
    expect(scores).to_have_text(expected_scores)
    expect(clip_field).to_have_value(re.compile("core-ru.wav"))
    expect(page.get_by_role("alert")).to_have_count(0)

    page.goto(f"{search_url}&order=rank")  # a new history entry has no clip, like a bookmark
    expect(page.get_by_role("alert")).to_contain_text("Choose it again")
    expect(page.locator(".calls")).to_have_count(0)


@pytest.mark.parametrize("path", ["recordings", "audit"])
def test_reversed_dates_are_reported_in_form(page, shared_case_name, path):
    error, end_field = page.get_by_role("alert"), page.get_by_label("To", exact=True)
    page.goto(f"/{shared_case_name}/{path}?from=2026-03-05&to=2026-03-01")
    expect(error).to_contain_text("ends (2026-03-01) before it starts")
    expect(end_field).to_have_value("2026-03-01")
    end_field.fill("2026-03-02")
    end_field.press("Enter")
    expect(error).to_contain_text("ends (2026-03-02) before it starts")
    end_field.fill("2999-03-09")
    end_field.press("Enter")
    expect(page.locator("tbody tr").first).to_be_visible()
    wait_until_idle(page)
    expect(error).to_have_count(0)
    expect(end_field).to_have_value("2999-03-09")


def test_form_shows_every_condition_of_url(page, shared_case_name):
    query = "tag=a&tag=b&from=2026-03-02+09:00&has_unknown=no&listened=1"
    page.goto(f"/{shared_case_name}/recordings?{query}")
    entries = page.locator("#search").evaluate(
        "form => [...new FormData(form)].filter(([, value]) => value.length)"
    )
    assert entries == [["from", "2026-03-02 09:00"], ["listened", "1"], ["tag", "a"], ["tag", "b"]]
