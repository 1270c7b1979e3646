"""Time the console's pages on a large seeded case, and the start of a two-hour recording.

Usage: python -m tools.bench.console [--recordings N] [--engine E] [--home DIR]

The console is the real command on embedded data, so it shares one process with the catalog.
"""

import argparse
import getpass
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page
from tools.bench.catalog import (
    EMPTY_CASE_NAME,
    LARGE_CASE_NAME,
    create_benchmark_cases,
    measure_latency,
    run_pending_jobs,
    start_catalog,
    store_seeded_voices,
)
from tools.bench.long_recording import write_recording
from tools.browser import launch_chromium, start_console

from voxskim import v1
from voxskim.audio.discovery import find_recordings
from voxskim.catalog.service import Catalog
from voxskim.client import Client
from voxskim.formats.messages import parse_resource_id
from voxskim.sample import SAMPLE

PAGES = {
    "Overview": "",
    "Recordings, all": "/recordings",
    "The two most heard speakers between dates": (
        "/recordings?with=speaker-1&with=speaker-2&from=2026-03-01&to=2026-09-30"
    ),
    "The most heard speaker, strongest first": "/recordings?with=speaker-1&order=rank",
    "A phone number": "/recordings?phone=%2B447700900007",
    "Text": "/recordings?text=0042",
    "One recording": "/recordings/1",
    "Speakers": "/speakers",
    "The most heard speaker": "/speakers/1",
    "Unknown voices": "/unknowns",
    "One unknown voice": "/unknowns/1",
    "Review queue": "/review",
    "Report": "/voices/1/report",
    "Audit trail": "/audit",
}

# Resolves with the milliseconds from a click until `audio.currentTime` advances.
_TIME_TO_PLAYBACK_SCRIPT = """async ([selector, positionFraction]) => {
  const audio = document.querySelector("#player audio");
  const target = document.querySelector(selector);
  const box = target.getBoundingClientRect();
  const clientX = box.x + positionFraction * box.width;
  const startTime = performance.now();
  target.dispatchEvent(new MouseEvent("click", {bubbles: true, clientX}));
  const initialPosition = audio.currentTime;
  while (audio.seeking || audio.currentTime <= initialPosition + 0.01)
    await new Promise(requestAnimationFrame);
  return performance.now() - startTime;
}"""


def seed_data_directory(home: Path, recording_count: int, engine: str) -> None:
    with (
        start_catalog(home, None) as (catalog, client),
        tempfile.TemporaryDirectory() as temporary_directory,
    ):
        create_benchmark_cases(catalog, client, recording_count, engine)
        grant = v1.Grant(principal=getpass.getuser(), roles=[v1.ROLE_ANALYST, v1.ROLE_AUDITOR])
        for case in LARGE_CASE_NAME, EMPTY_CASE_NAME:
            client.cases.SetGrant(v1.SetGrantRequest(parent=case, grant=grant))
        store_voices(catalog, client)
        path = Path(temporary_directory, "two-hours.wav")
        write_recording(path, find_recordings(SAMPLE / "calls"), hours=2, channels=1)
        client.upload_recording(EMPTY_CASE_NAME, path)
        run_pending_jobs(catalog)


def store_voices(catalog: Catalog, client: Client) -> None:
    """Store voices for the seeded recordings that are opened, since their pages score them."""
    case = client.cases.GetCase(v1.GetCaseRequest(name=LARGE_CASE_NAME))
    request = v1.ListReviewQueueRequest(parent=LARGE_CASE_NAME)
    queue_item = client.review.ListReviewQueue(request).items[0]
    store_seeded_voices(catalog, case, [1, parse_resource_id(queue_item.voice.recording)])


def measure_page_latency(page: Page, base_url: str) -> None:
    """Time each page's HTTP response, using the browser's session cookie."""

    def fetch_page(url: str) -> None:
        if not (response := page.request.get(url)).ok:
            raise SystemExit(f"{url} returned status {response.status}")

    for title, path in PAGES.items():
        measure_latency(title, lambda: fetch_page(f"{base_url}/{LARGE_CASE_NAME}{path}"))  # noqa: B023
    measure_latency(
        "The two-hour recording", lambda: fetch_page(f"{base_url}/{EMPTY_CASE_NAME}/recordings/1")
    )


def measure_playback_latency(page: Page, base_url: str) -> None:
    latencies_ms: dict[str, list[float]] = {}
    for position_fraction in np.linspace(0.1, 0.9, 5):
        start_time = time.perf_counter()
        page.goto(f"{base_url}/{EMPTY_CASE_NAME}/recordings/1")
        play_ms = page.evaluate(_TIME_TO_PLAYBACK_SCRIPT, ["[data-command=togglePlayback]", 0])
        page_load_ms = 1000 * (time.perf_counter() - start_time)
        page.wait_for_selector("#wave canvas")
        seek_ms = page.evaluate(_TIME_TO_PLAYBACK_SCRIPT, [".track", position_fraction])
        measurements = {
            "opening the page": page_load_ms,
            "pressing Play": play_ms,
            "a click far into it": seek_ms,
        }
        for title, milliseconds in measurements.items():
            latencies_ms.setdefault(title, []).append(milliseconds)
    for title, values in latencies_ms.items():
        print(f"Two hours, to sound from {title:<27} {np.median(values):8.1f} ms median", end=" ")
        print(f"{max(values):8.1f} ms worst of {len(values)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=100_000)
    parser.add_argument("--engine", default="classic")
    parser.add_argument("--home", type=Path, help="Keeps the seeded data for the next run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        home = options.home or Path(temporary_directory)
        if not (home / "catalog.db").exists():
            home.mkdir(parents=True, exist_ok=True)
            seed_data_directory(home, options.recordings, options.engine)
        with start_console(home=home) as process, launch_chromium() as browser:
            sign_in_url, page = process.stdout.readline().strip(), browser.new_page()
            page.goto(sign_in_url)
            base_url = page.url.removesuffix("/")
            measure_page_latency(page, base_url)
            measure_playback_latency(page, base_url)


if __name__ == "__main__":
    main()
